// Plans kernels/planes.cuh: windows of any kind on planes that fit in shared memory.
#include "core/axis_table.hpp"
#include "cuda/planners/plane_classes.hpp"
#include "cuda/planners/plane_division.hpp"
#include "cuda/planners/sums.hpp"

namespace transom::cuda {
namespace {

/// The bits of the weight with which a result reads a tap, as the device would work them out.
int weight_bits(const PlanePasses& passes, int pass, const core::AxisTable& table,
                const core::AxisWindow& window, Size tap) {
  if (const Axis& axis = passes.axis(pass); axis.pools()) {
    const Size override = passes.problem.divisor_override;
    const Size divisor = override == 0 ? core::divisor(axis, window.start + tap)
                         : pass == 0   ? override
                                       : 1;
    return std::bit_cast<int>(1 / static_cast<float>(divisor));
  }
  const auto at = static_cast<std::size_t>(window.weights + tap);
  return table.is_fixed_point()
             ? std::get<std::vector<std::int16_t>>(table.weights)[at]
             : std::bit_cast<int>(std::get<std::vector<float>>(table.weights)[at]);
}

/// The arguments of a pass's Along.
std::vector<Size> constants_of(const PlanePasses& passes, int pass, const PassWork& work) {
  if (pass >= passes.count) return {1, 0, 0, 0, 0};
  const int a = passes.order[pass];
  const Axis& axis = passes.axis(pass);
  if (passes.method != PlaneMethod::Weighted) {
    const bool runs = work.length > 0;
    return {work.count, work.length, runs ? axis.taps : 0, runs ? axis.stride : 0,
            work.is_whole ? axis.out : 0};
  }
  if (!work.is_whole) return {work.count, 0, 0, 0, 0};
  const core::AxisTable table(passes.problem, a);
  const Size taps = table.most_taps();
  std::vector<Size> constants{1, 0, taps, 0, std::ssize(table.windows)};
  for (const core::AxisWindow& window : table.windows) {
    constants.push_back(window.start);
    for (Size tap = 0; tap < taps; ++tap) {
      constants.push_back(tap < window.count ? weight_bits(passes, pass, table, window, tap) : 0);
    }
  }
  return constants;
}

/// As many as shared memory allows, if that leaves registers for the taps that runs keep.
int resident_blocks(const PlanePasses& passes, const PlaneDivision& division,
                    const Hardware& hardware) {
  Size kept = 0;
  for (int pass = 0; pass < passes.count; ++pass) {
    const PassWork& work = division.works[pass];
    const Size run = work.length + std::min<Size>(passes.axis(pass).span(), kLongestUnrolledCore);
    if (work.length > 0) kept = std::max(kept, run + work.length * passes.axis(pass).stride);
  }
  const Size registers = round_up(40 + kept * (passes.problem.has_indices() ? 2 : 1), 8);
  const Size by_memory = hardware.most_shared_bytes / (division.memory.bytes() + 1024);
  const Size by_registers = 65536 / (registers * round_up(division.threads, 128));
  return static_cast<int>(std::clamp<Size>(std::min(by_memory, by_registers), 1, 16));
}

Stub stub_for(const PlanePasses& passes, const PlaneDivision& division, bool fitted,
              const Hardware& hardware) {
  constexpr std::array kFiles{"planes_pooling.cuh", "planes_weighted.cuh", "planes_scatter.cuh"};
  constexpr std::array kKernels{"PlanesPooling", "PlanesWeighted", "PlanesScatter"};
  const Arrangement& problem = passes.problem;
  const PlaneLayout& layout = division.layout;
  const auto method = static_cast<std::size_t>(passes.method);
  const auto pack = [&](const Staging& staging, const core::Strides& strides, DType dtype) {
    return fitted ? division.memory.pack(staging, strides, dtype) : 1;
  };
  Stub stub = problem.stub(kFiles[method], kKernels[method], "PlaneArguments",
                           static_cast<int>(fitted ? division.threads : kMostFlexibleThreads));
  stub.resident_blocks(fitted ? resident_blocks(passes, division, hardware) : 2)
      .flag("kFitted", fitted)
      .constant("kPairing", "Pairing", static_cast<int>(division.tile.pairing))
      .constant("kPasses", passes.count)
      .constant("kSourcePack", pack(layout.source, problem.source, problem.dtype))
      .constant("kResultPack", pack(layout.result, problem.result, problem.dtype))
      .constant("kIndexPack", pack(layout.indices, problem.indices, problem.index_dtype));
  for (int pass = 0; pass < 3; ++pass) {
    stub.alias(std::array{"First", "Second", "Third"}[pass], "Along",
               constants_of(passes, pass, division.works[pass]));
  }
  if (!fitted) return stub;
  const auto words = std::bit_cast<std::array<int, sizeof layout / sizeof(int)>>(layout);
  return stub.alias("Layout", "Constant", std::vector<Size>(words.begin(), words.end()));
}

std::optional<std::string_view> why_not(const WindowProblem& problem) {
  const bool is_float = is_floating(problem.dtype) && problem.dtype != DType::Float64;
  const bool picks = problem.axes[kWidth].picks() && !problem.is_backward();
  if (problem.pass == Pass::Select || picks || !(is_float || problem.is_fixed_point())) {
    return "it folds or filters floats of up to 32 bits, and filters uint8";
  }
  if (std::ranges::any_of(problem.axes, &Axis::may_have_empty_window) ||
      (problem.is_backward() && is_dilated(problem))) {
    return "windows would step over inputs";
  }
  constexpr Size kMostElements = Size{1} << 28;  // A band's offsets count from its plane's start.
  Size elements = problem.inner;
  for (const Axis& axis : problem.axes) {
    elements = core::saturating_product(elements, std::max(axis.in, axis.out));
  }
  if (elements > kMostElements || !fits_32_bits(problem)) return kTooLarge;
  return std::nullopt;
}

Estimate estimate(const WindowProblem& problem, const Hardware& hardware) {
  constexpr Size kMostTaps = 128;
  if (const auto why = why_not(problem)) return Estimate::declined(*why);
  const PlanePasses passes(problem);
  if (passes.count == 0) return Estimate::declined("it has no axis to pass along");
  const auto [slices, rows, columns] = passes.taps;
  // A scatter keeps the rest of an index in 16 bits.
  const bool has_long_rest =
      passes.method == PlaneMethod::Scatter && core::label_radix(problem, passes.order[0]) > 0xffff;
  if (std::ranges::max(passes.taps) > kMostTaps || slices + rows + columns > kMostAdditions ||
      has_long_rest) {
    return Estimate::declined("the windows are too large");
  }
  if (!has_room(passes, hardware)) {
    return Estimate::declined("no band of a plane fits in shared memory");
  }
  return suits_planes(passes, hardware)
             ? Estimate::suited()
             : Estimate::slow("such windows do not repay a trip through shared memory");
}

/// Tables of weights serve several tiles, as far as that leaves the device full.
Size turns_of(const PlanePasses& passes, const PlaneDivision& division, const Hardware& hardware) {
  const auto works = std::span(division.works).first(passes.count);
  if (passes.method != PlaneMethod::Weighted || std::ranges::all_of(works, &PassWork::is_whole)) {
    return 1;
  }
  const Size resident = hardware.most_shared_bytes / division.memory.bytes();
  const Size blocks = division.tiles * division.layout.bands.value;
  const Size waves = ceil_div(blocks, hardware.multiprocessors * resident);
  return even_share(division.tiles, std::min<Size>(waves, 4));
}

std::optional<Schedule> plan(const WindowProblem& original, const Hardware& hardware, int variant) {
  const PlanePasses passes(original);
  const bool fitted = variant != kFlexible;
  const std::vector<PlaneEffort> others{{12, 20}, {24, 40, 110}, {48, 72}};
  const auto effort = pick_variant(PlaneEffort{}, others, variant, [&](const PlaneEffort& tried) {
    return PlaneDivision(passes, tried, true, hardware).label();
  });
  if (!effort) return std::nullopt;

  const PlaneDivision division(passes, *effort, fitted, hardware);
  const Size turns = turns_of(passes, division, hardware);
  const PlaneArguments arguments{passes.problem.shape(), division.layout,
                                 static_cast<int>(division.tiles), static_cast<int>(turns)};
  const Size blocks = ceil_div(division.tiles, turns) * division.layout.bands.value;
  Launch launch(stub_for(passes, division, fitted, hardware), arguments, blocks,
                division.memory.bytes());
  launch.grid.threads = static_cast<unsigned>(division.threads);
  return Schedule{{std::move(launch)}, division.label()};
}

}  // namespace

constinit const Planner kPlanes = Planner::for_windows<estimate, plan>(
    "planes", {Reduction::Max, Reduction::Average, Reduction::Resize});

}  // namespace transom::cuda
