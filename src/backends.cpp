// The one place that names the back ends.
#include <array>

#include "core/backend.hpp"
#include "cpu/backend.hpp"
#include "cuda/backend.hpp"
#include "metal/backend.hpp"

namespace transom::core {

std::span<const Backend* const> all_backends() {
  // In DeviceType's order.
  static const std::array<const Backend*, 3> backends{&cpu::backend(), &cuda::backend(),
                                                      &metal::backend()};
  return backends;
}

const Backend& backend_for(DeviceType type) {
  return *all_backends()[static_cast<std::size_t>(type)];
}

}  // namespace transom::core
