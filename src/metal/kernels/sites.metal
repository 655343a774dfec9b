// The one signature of every kernel, and how a thread finds its work. A planner defines the types,
// and the constants that no file here does.

// `first` and `second` are what the kernel's own comment says.
#define TRANSOM_KERNEL                                                                            \
  kernel void run(device const Source* source [[buffer(0)]], device Result* result [[buffer(1)]], \
                  device const First* first [[buffer(2)]], device Second* second [[buffer(3)]],   \
                  device const int* table [[buffer(4)]], constant Numbers& numbers [[buffer(5)]], \
                  uint group [[threadgroup_position_in_grid]],                                    \
                  uint member [[thread_position_in_threadgroup]])

constant constexpr int kDepth = 0;
constant constexpr int kHeight = 1;
constant constexpr int kWidth = 2;

/// A position in a tensor.
struct Site {
  int item;
  int plane;
  int at[3];
  int channel;
};

/// Divides `number`, and returns the remainder.
inline int take(constant Divisor& divisor, thread uint& number) {
  const uint quotient = (mulhi(number, divisor.magic) + number) >> divisor.shift;
  const uint remainder = number - quotient * divisor.value;
  number = quotient;
  return int(remainder);
}

inline Site site_of(constant Numbers& numbers, uint number) {
  Site site;
  site.channel = take(numbers.channels, number);
  site.at[kWidth] = take(numbers.along[kWidth], number);
  site.at[kHeight] = take(numbers.along[kHeight], number);
  site.at[kDepth] = take(numbers.along[kDepth], number);
  site.plane = take(numbers.planes, number);
  site.item = int(number);
  return site;
}

/// Of the first element of the site's plane and channel.
inline int plane_offset(constant View& view, Site site) {
  return view.origin + site.item * view.item + site.plane * view.plane +
         site.channel * view.channel;
}

inline int offset_of(constant View& view, Site site) {
  return plane_offset(view, site) + site.at[kDepth] * view.axis[kDepth] +
         site.at[kHeight] * view.axis[kHeight] + site.at[kWidth] * view.axis[kWidth];
}

/// A thread's place in the team that shares a site.
struct Seat {
  uint site;
  int rank;
  int team;     // Its size.
  int spacing;  // From one member's number in the group to the next's.
};

inline Seat seat_of(constant Numbers& numbers, uint group, uint member) {
  const uint team = 1u << numbers.team_bits;
  const uint teams = uint(kThreads) >> numbers.team_bits;
  if (numbers.team_is_adjacent != 0) {
    return {group * teams + (member >> numbers.team_bits), int(member & (team - 1)), int(team), 1};
  }
  return {group * teams + (member & (teams - 1)), int(member / teams), int(team), int(teams)};
}

/// The source positions that one result reads along an axis. See tables.hpp for its `words`.
struct Window {
  int start;
  int count;
  int words;
};

inline Window window_of(device const int* table, constant AxisNumbers& axis, int at) {
  device const int* entry = table + (axis.windows + 3 * at);
  return {entry[0], entry[1], entry[2]};
}
