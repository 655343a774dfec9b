// The arithmetic of each Reducer for the routines of `separable`, in lanes of any dtype.
//
// `read` makes the state of one tap, `extend` adds a later tap, and `join` a later state.
#if defined(TRANSOM_CPU_SEPARABLE_FOLD_REDUCERS_INL_HPP) == defined(HWY_TARGET_TOGGLE)
#ifdef TRANSOM_CPU_SEPARABLE_FOLD_REDUCERS_INL_HPP
#undef TRANSOM_CPU_SEPARABLE_FOLD_REDUCERS_INL_HPP
#else
#define TRANSOM_CPU_SEPARABLE_FOLD_REDUCERS_INL_HPP
#endif

#include "cpu/separable/fold_simd.hpp"
#include "cpu/simd/fixed_point-inl.hpp"
#include "cpu/simd/maximum-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {

/// Where a result and its label go.
struct Place {
  int64_t value;
  int64_t label;

  [[nodiscard]] HWY_INLINE Place plus(int64_t lanes) const {
    return {value + lanes, label + lanes};
  }
};

/// Copies of the job's pointers: vector stores may alias anything, and would force reloads.
template <class In, class Out>
struct Ends {
  using Source = In;
  using Result = Out;
  static constexpr int64_t kWidth = kLanes<In>;

  explicit Ends(const Fold& job)
      : source(static_cast<const In*>(job.source.data)),
        result(static_cast<Out*>(job.result.data)) {}

  const In* source;
  Out* result;
};

template <class In, class Out>
struct Sum : Ends<In, Out> {
  using State = Vector<In>;
  using Lane = Builtin<In>;

  explicit Sum(const Fold& job)
      : Ends<In, Out>(job),
        weights(static_cast<const Lane*>(job.how->weights)),
        weight_step(job.how->weight_step),
        divisor(static_cast<Lane>(job.how->divisor)),
        divides(job.how->divides) {}

  [[nodiscard]] HWY_INLINE State tap(const AxisWindow& window, int64_t t) const {
    return hn::Set(Tag<In>(), weights[window.weights + t * weight_step]);
  }
  [[nodiscard]] HWY_INLINE State read(State weight, int64_t at) const {
    return hn::Mul(weight, load(this->source + at));
  }
  [[nodiscard]] HWY_INLINE State extend(State sum, State weight, int64_t at) const {
    return hn::MulAdd(weight, load(this->source + at), sum);
  }
  static HWY_INLINE State join(State earlier, State later) { return hn::Add(earlier, later); }
  template <std::size_t kCount, class Places>
  HWY_INLINE void write(std::array<State, kCount> sums, const Places& place) const {
    if (divides) {
      unrolled<kCount>([&](int v)
                           HWY_ATTR { sums[v] = hn::Div(sums[v], hn::Set(Tag<In>(), divisor)); });
    }
    unrolled<kCount>([&](int v) HWY_ATTR { store_sum(sums[v], this->result + place(v).value); });
  }
  /// An input that no window reads has no gradient.
  HWY_INLINE void clear(Place to, int64_t run) const {
    cover(run, this->kWidth,
          [&](int64_t at) HWY_ATTR { store(hn::Zero(Tag<In>()), this->result + to.value + at); });
  }

  const Lane* weights;
  int64_t weight_step;
  Lane divisor;
  bool divides;
};

template <class In, class Out>
struct Max : Ends<In, Out> {
  using State = Vector<In>;
  using Ends<In, Out>::Ends;

  static HWY_INLINE int tap(const AxisWindow& /*window*/, int64_t /*t*/) { return 0; }
  [[nodiscard]] HWY_INLINE State read(int /*tap*/, int64_t at) const {
    return load(this->source + at);
  }
  [[nodiscard]] HWY_INLINE State extend(State best, int tap, int64_t at) const {
    return winner(best, read(tap, at));
  }
  static HWY_INLINE State join(State earlier, State later) { return winner(earlier, later); }
  template <std::size_t kCount, class Places>
  HWY_INLINE void write(const std::array<State, kCount>& best, const Places& place) const {
    unrolled<kCount>([&](int v) HWY_ATTR { store_exact(best[v], this->result + place(v).value); });
  }
};

template <class In, class Out, bool kInherits>
struct ArgMax : Ends<In, Out> {
  using Label = hwy::MakeSigned<Builtin<In>>;
  using Labels = Vector<Label>;
  struct State {
    Vector<In> best;
    Labels label;
  };

  explicit ArgMax(const Fold& job)
      : Ends<In, Out>(job),
        source_labels(static_cast<const Label*>(job.source_labels)),
        result_labels(static_cast<Label*>(job.result_labels.data)),
        label_step(job.how->label_step) {}

  [[nodiscard]] HWY_INLINE Labels tap(const AxisWindow& window, int64_t t) const {
    return hn::Set(Tag<Label>(), static_cast<Label>(window.label + t * label_step));
  }
  [[nodiscard]] HWY_INLINE State read(Labels label, int64_t at) const {
    return {load(this->source + at), kInherits ? hn::Add(label, load(source_labels + at)) : label};
  }
  [[nodiscard]] HWY_INLINE State extend(State state, Labels label, int64_t at) const {
    return join(state, read(label, at));
  }
  static HWY_INLINE State join(State earlier, State later) {
    const auto stays = holds(earlier.best, later.best);
    return {hn::IfThenElse(stays, earlier.best, later.best),
            hn::IfThenElse(hn::RebindMask(Tag<Label>(), stays), earlier.label, later.label)};
  }
  static HWY_INLINE State relabelled(State state, Labels by) {
    return {state.best, hn::Add(state.label, by)};
  }
  template <std::size_t kCount, class Places>
  HWY_INLINE void write(const std::array<State, kCount>& states, const Places& place) const {
    unrolled<kCount>([&](int v) HWY_ATTR {
      store_exact(states[v].best, this->result + place(v).value);
      store(states[v].label, result_labels + place(v).label);
    });
  }

  const Label* source_labels;
  Label* result_labels;
  int64_t label_step;
};

/// Takes taps two at a time, to suit the instruction that multiplies and adds int16 pairs.
struct FixedPoint : Ends<std::uint8_t, std::uint8_t> {
  using Shorts = fixed_point::Shorts;
  using State = fixed_point::Sums;

  explicit FixedPoint(const Fold& job)
      : Ends(job),
        weights(static_cast<const std::int16_t*>(job.how->weights)),
        shift(job.how->shift) {}

  [[nodiscard]] HWY_INLINE State start() const {
    const auto half = fixed_point::start(shift);
    return {half, half, half, half};
  }

  [[nodiscard]] HWY_INLINE Shorts tap_pair(const AxisWindow& window, int64_t t) const {
    return fixed_point::weight_pair(weights + window.weights + t);
  }

  HWY_INLINE void add_pair(State& sums, Shorts pair, int64_t first, int64_t second) const {
    fixed_point::add_rows(sums, load(source + first), load(source + second), pair);
  }

  HWY_INLINE void write(const State& sums, Place to) const {
    store(fixed_point::rounded(sums, shift), result + to.value);
  }

  const std::int16_t* weights;
  int shift;
};

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
