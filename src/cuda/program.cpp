// Gives each launch of a schedule its addresses, and the kernel that suits their alignment.
#include "cuda/program.hpp"

#include <tuple>

#include "cuda/kernel_table.hpp"
#include "cuda/kernels/arguments.hpp"

namespace transom::cuda {
namespace {

Pointers pointers_of(const Launch& launch, const Buffers& buffers, const Context& context) {
  Pointers pointers{static_cast<const char*>(buffers.source) + launch.source_offset,
                    static_cast<char*>(buffers.result) + launch.result_offset,
                    static_cast<char*>(buffers.indices) + launch.indices_offset,
                    buffers.weight,
                    buffers.bias,
                    context.workspace,
                    buffers.target,
                    buffers.statistics,
                    buffers.grad_output};
  auto* const workspace = static_cast<char*>(context.workspace);
  if (launch.source_in_workspace) pointers.source = workspace + *launch.source_in_workspace;
  if (launch.result_in_workspace) pointers.result = workspace + *launch.result_in_workspace;
  return pointers;
}

Alignment alignment_of(const Pointers& pointers, core::Pass pass) {
  const auto aligned = [](auto... addresses) {
    return (reinterpret_cast<std::uintptr_t>(addresses) | ...) % 16 == 0;
  };
  const bool writes_indices = pass == core::Pass::Forward;
  return {aligned(pointers.source, pointers.weight, writes_indices ? nullptr : pointers.indices),
          aligned(pointers.result, writes_indices ? pointers.indices : nullptr)};
}

}  // namespace

ScheduledProgram::ScheduledProgram(const Gpu& gpu, Schedule schedule, core::Pass pass)
    : gpu_(gpu),
      schedule_(std::move(schedule)),
      pass_(pass),
      functions_(schedule_.launches.size()) {}

void ScheduledProgram::run(const Buffers& buffers, const Context& context) const {
  // Every kernel is loaded before the first one runs, so that a failure writes nothing.
  if (functions_.size() > 1) load(buffers, context);
  if (const std::vector<std::byte>& bytes = schedule_.upload; !bytes.empty()) {
    gpu_.upload(context.workspace, bytes.data(), bytes.size(), context.stream);
  }
  for (std::size_t at = 0; at < functions_.size(); ++at) {
    const Launch& launch = schedule_.launches[at];
    Pointers pointers = pointers_of(launch, buffers, context);
    std::array<void*, 2> parameters{&pointers, const_cast<std::byte*>(launch.arguments.data())};
    gpu_.launch(function(at, alignment_of(pointers, pass_)), launch.grid, parameters.data(),
                context.stream);
  }
}

void ScheduledProgram::fetch(const Buffers& buffers, const Context& context) const {
  for (const Launch& launch : schedule_.launches) {
    const Alignment alignment = alignment_of(pointers_of(launch, buffers, context), pass_);
    fetch_kernel(gpu_, launch.stub, alignment);
  }
}

void ScheduledProgram::load(const Buffers& buffers, const Context& context) const {
  for (std::size_t at = 0; at < functions_.size(); ++at) {
    const Pointers pointers = pointers_of(schedule_.launches[at], buffers, context);
    std::ignore = function(at, alignment_of(pointers, pass_));
  }
}

Gpu::Function ScheduledProgram::function(std::size_t at, Alignment alignment) const {
  std::atomic<Gpu::Function>& known = functions_[at][alignment.kind()];
  Gpu::Function found = known.load(std::memory_order_acquire);
  if (found == nullptr) {
    found = load_kernel(gpu_, schedule_.launches[at].stub, alignment);
    known.store(found, std::memory_order_release);
  }
  return found;
}

}  // namespace transom::cuda
