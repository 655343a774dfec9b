// Plans kernels/team.cuh: pooling with few outputs and large windows.
#include <numeric>

#include "cuda/planners/sums.hpp"

namespace transom::cuda {
namespace {

constexpr Size kMostThreads = 512;
/// The most additions that combine a team: five within a warp, and one for each further warp.
constexpr Size kTeamAdditions = 5 + kMostThreads / 32 - 1;

/// Threads that share a window, as a rectangle.
struct Team {
  Size across = 1;
  Size down = 1;

  bool operator==(const Team&) const = default;
  [[nodiscard]] Size members() const { return across * down; }
};

/// The columns of a window that load as one pack.
Size load_columns(const Arrangement& problem) {
  const Axis& axis = problem.axes[kWidth];
  if (problem.inner > 1 || !is_sliding(problem) || axis.dilation > 1) return 1;
  return std::gcd(std::gcd<Size>(problem.source_row_pack(), axis.taps),
                  std::gcd(axis.stride, axis.pad_before));
}

Estimate estimate(const WindowProblem& problem, const Hardware& hardware) {
  if (problem.pass != Pass::Forward) {
    return Estimate::declined("it runs forward pooling");
  }
  if (!fits_32_bits(problem)) return Estimate::declined(kTooLarge);
  if (problem.axes[kHeight].dilation > 1024 || problem.axes[kWidth].dilation > 1024) {
    return Estimate::declined("the dilation is too long for its offsets");
  }
  const Size taps = problem.window_taps();
  const bool few_outputs = has_few_outputs(problem, hardware);
  const bool has_tall_pixels =
      problem.resizes == 0 && problem.inner >= 16 && problem.axes[kHeight].taps > 4;
  // Uneven windows suit even a team of one, if they are maxima or their loads coalesce.
  if (taps < 32 &&
      (is_sliding(problem) || !(problem.reduction == Reduction::Max || has_tall_pixels))) {
    return Estimate::slow("the windows are too small to share");
  }
  if (problem.reduction == Reduction::Average && !is_sliding(problem) && !has_tall_pixels) {
    // A team's size follows the window's, so resizing would compile many kernels.
    const bool suits = problem.resizes != 0
                           ? taps >= 8192 && few_outputs
                           : problem.axes[kWidth].taps >= 14 || taps >= 1024 || few_outputs;
    if (!suits) return Estimate::slow("it loads small uneven windows an element at a time");
  }
  if (overlap(problem) > (few_outputs || taps < 32 ? 64 : 4)) {
    return Estimate::slow("the windows overlap");
  }
  return Estimate::suited();
}

/// Enough to use whole sectors, and on a planar window to keep to a few batches of loads each.
Size least_members(const Arrangement& problem) {
  const Size columns = load_columns(problem);
  const Size loads = problem.window_taps() / columns;
  if (columns > 1) return std::clamp<Size>(loads / 12, std::clamp<Size>(loads / 2, 1, 8), 32);
  const Size per_sector = 32 / (problem.inner * size_of(problem.dtype));
  const Size least = std::clamp<Size>(std::min(per_sector, loads / 12), 1, 8);
  return problem.inner > 1 ? least : std::clamp<Size>(loads / 32, least, 32);
}

/// Teams grow past the least only to fill the device, which takes `filling` members.
Size members_for(const Arrangement& problem, Size filling, Size abreast) {
  const Size loads = problem.window_taps() / load_columns(problem);
  const Size most = std::min(kMostThreads / abreast, power_of_two_above(ceil_div<Size>(loads, 8)));
  Size members = power_of_two_above(std::min(filling, most));
  // Maxima cost more to combine than sums.
  if (problem.reduction == Reduction::Max && (loads <= 48 * members || members == kMostThreads))
    members /= 2;
  members = std::max(members, least_members(problem));
  // A team shares out a slice, but not the depth.
  const Size slice = loads / problem.axes[kDepth].taps;
  return power_of_two_above(slice < loads ? std::clamp<Size>(slice / 4, 1, members) : members);
}

/// About `members` threads. Planar ones go along the row first, so that their loads coalesce.
Team team_of(const Arrangement& problem, Size members) {
  const Size row = problem.axes[kWidth].taps / load_columns(problem);
  const Size rows = power_of_two_above(problem.axes[kHeight].taps + 1) / 2;
  // A row that is a little longer than the team would leave most of it idle on the second load.
  const Size useful = power_of_two_above(ceil_div<Size>(row, row > 8 ? 4 : 1));
  const Size down = std::min(members / std::min(members, useful), rows);
  return {std::min(members / down, power_of_two_above(row)), down};
}

/// The loads that a member has in flight.
struct Batch {
  Size across;
  Size down;
  bool is_whole_rows;
};

/// For a member that takes `turns` loads along each axis.
Batch fitted_batch(const std::array<Size, 3>& turns, Size in_flight) {
  const auto share = [](Size count, Size limit) {
    return count > 3 * limit ? limit : even_share(count, limit);
  };
  const Size across = share(turns[kWidth], in_flight);
  const bool whole_rows = across == turns[kWidth];
  return {across, whole_rows ? share(turns[kHeight], in_flight / across) : 1, whole_rows};
}

Batch flexible_batch(const Arrangement& problem, const std::array<Size, 3>& turns, Size in_flight) {
  if (problem.axes[kHeight].taps == 1 || turns[kWidth] > 4) return {8, 1, false};
  return turns[kWidth] <= 2 ? Batch{2, 4, true} : Batch{4, in_flight / 4, true};
}

std::optional<Schedule> plan(const WindowProblem& original, const Hardware& hardware, int variant) {
  Arrangement problem(original);
  problem.with_global_axes_joined();
  const Axis& height = problem.axes[kHeight];
  const Axis& width = problem.axes[kWidth];
  const int lanes = std::min(problem.lanes(), 8);
  const Size columns = load_columns(problem);
  const Size loads = problem.window_taps() / columns;
  const Items items = problem.items({problem.axes[kDepth].out, height.out, width.out}, lanes);
  const Size abreast = std::min<Size>(power_of_two_above(problem.inner / lanes), 16);

  const Size wanted = Size{hardware.multiprocessors} * 1024;
  const Size members = members_for(problem, ceil_div<Size>(wanted, items.count), abreast);
  std::vector<Team> others;
  // The team's shape decides the order of a sum.
  for (Size other = std::max<Size>(members / 8, 1);
       problem.reduction == Reduction::Max && other <= members * 4; other *= 2) {
    if (other * abreast <= kMostThreads) others.push_back(team_of(problem, other));
  }
  const auto team = pick_variant(team_of(problem, members), others, variant);
  if (!team) return std::nullopt;

  const std::array<Size, 3> steps{1, team->down, team->across * columns};
  std::array<Size, 3> turns{};
  for (int a = 0; a < 3; ++a) turns[a] = ceil_div(problem.axes[a].taps, steps[a]);

  const auto split_axis = static_cast<int>(std::ranges::max_element(turns) - turns.begin());
  const Size splits = std::max<Size>(
      std::min(wanted / (items.count * team->members()), loads / (team->members() * 32)), 1);
  const Size turns_per_split = ceil_div(turns[split_axis], splits);
  TeamArguments arguments{problem.shape(), items,
                          divisor_by(ceil_div(turns[split_axis], turns_per_split)), split_axis,
                          static_cast<int>(turns_per_split * steps[split_axis])};
  const Size parts = arguments.splits.value;
  const Team combining{std::min<Size>(32, kMostThreads / abreast), 1};
  const Size additions = turns[kDepth] * turns[kHeight] * turns[kWidth] / turns[split_axis] *
                             turns_per_split * columns +
                         kTeamAdditions +
                         (parts > 1 ? ceil_div(parts, combining.members()) + kTeamAdditions : 0);
  const bool long_sums = problem.reduction == Reduction::Average &&
                         (additions > kMostAdditions || averages_many_bytes(problem));
  const Size cell_bytes = Size{sum_bytes(problem.dtype)} * lanes *
                          (problem.reduction == Reduction::Max || long_sums ? 2 : 1);
  const bool flexible = variant == kFlexible;
  const Size in_flight = size_of(problem.dtype) * columns * lanes <= 4 ? 16 : 8;
  // A long sum adds batch by batch, so there the batch decides the order.
  const Batch batch = flexible && !long_sums ? flexible_batch(problem, turns, in_flight)
                                             : fitted_batch(turns, in_flight);
  const auto launch = [&](const Team& shape, bool writes_parts, bool reads_parts) {
    const Size group = shape.members() * abreast;
    const Size threads = std::max<Size>(group, 128);
    arguments.across_bits = std::countr_zero(static_cast<std::uint64_t>(shape.across));
    arguments.down_bits = std::countr_zero(static_cast<std::uint64_t>(shape.down));
    arguments.groups_per_block = static_cast<int>(threads / group);
    Stub stub = problem.stub("team.cuh", "Team", "TeamArguments",
                             static_cast<int>(flexible ? kMostThreads : threads));
    stub.constant("kLanes", lanes)
        .constant("kLoadColumns", columns)
        .constant("kAcrossBits", flexible ? -1 : arguments.across_bits)
        .constant("kDownBits", flexible ? -1 : arguments.down_bits)
        .constant("kAbreast", abreast)
        .constant("kLoadsAcross", batch.across)
        .constant("kLoadsDown", batch.down)
        .constant("kRowDilation", batch.down > 1 ? height.dilation : 1)
        .constant("kColumnDilation", batch.across > 1 ? width.dilation : 1)
        .flag("kLongSums", long_sums)
        .flag("kWholeRows", batch.is_whole_rows)
        .flag("kTallWindows", problem.axes[0].taps * problem.axes[1].taps > 1)
        .flag("kWritesParts", writes_parts)
        .flag("kReadsParts", reads_parts);
    Launch made(std::move(stub), arguments,
                ceil_div<Size>(items.count, threads / shape.members()) * (writes_parts ? parts : 1),
                group > 32 ? threads / 32 * abreast * cell_bytes : 0);
    made.grid.threads = static_cast<unsigned>(threads);
    return made;
  };

  Schedule schedule{{launch(*team, parts > 1, false)},
                    concat(team->down, "x", team->across, " threads per window")};
  if (parts > 1) {
    schedule.launches.push_back(launch(combining, false, true));
    schedule.workspace_bytes = items.count * parts * cell_bytes;
  }
  return schedule;
}

}  // namespace

constinit const Planner kTeam =
    Planner::for_windows<estimate, plan>("team", {Reduction::Max, Reduction::Average});

}  // namespace transom::cuda
