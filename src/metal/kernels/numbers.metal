// The numbers that a launch passes to its kernel. The host compiles this file too.

/// Divides by multiplying. Numbers are below 2^31.
struct Divisor {
  unsigned value;
  unsigned magic;
  unsigned shift;
};

/// Where a tensor starts in its buffer, and its strides, in elements.
struct View {
  int origin;
  int item;
  int plane;
  int axis[3];
  int channel;
};

struct AxisNumbers {
  int in;
  int out;
  int taps;
  int stride;
  int dilation;
  int pad_before;
  int counted_before;  // The padding that an average's divisor counts.
  int counted_after;
  int windows;  // Where the axis's windows start in the table.
  int radix;    // What one step along the axis adds to an index.
  int shift;    // The fractional bits of fixed-point weights.
};

struct Numbers {
  unsigned sites;
  Divisor channels;  // These count the sites. Channels vary fastest.
  Divisor along[3];
  Divisor planes;
  View source;
  View result;
  View first;
  View second;
  AxisNumbers axes[3];
  float divisor_override;  // Zero means none.
  int team_bits;           // 2^team_bits threads share a site.
  int team_is_adjacent;
  int rows;  // These three are linear's.
  int in_features;
  int has_bias;
};
