// The routine that copies rows to padded float32 lines, and divides those of a gradient.
#include "cpu/pool/rowwise/across_simd.hpp"
#include "cpu/simd/highway.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/pool/rowwise/import_simd.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd/reducer-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace transom::cpu::simd::HWY_NAMESPACE {
namespace {

template <class T, class Access>
HWY_NOINLINE HWY_FLATTEN void import_as(const Import& shared, Access access) {
  Import job = shared;  // Vector stores may alias anything, and would force reloads.
  const bool is_max = job.reducer == Reducer::Max || job.reducer == Reducer::ArgMax;
  const Floats padding = is_max ? identity<Reducer::Max>() : identity<Reducer::Sum>();
  const int64_t last = core::greater<int64_t>(job.run - kWidth, 0);
  float* to = job.result.data;
  for (int64_t left = job.rows; left > 0; --left) {
    const Row row = job.cursor.next();
    const T* const from = static_cast<const T*>(job.source) + row.source;
    const auto copy = [&](const auto& adjust) HWY_ATTR {
      const auto step = [&](int64_t at) HWY_ATTR {
        fetch_lines(from + at, job.ahead);
        store(adjust(get_values(access, from + at), at), to + at);
      };
      for (int64_t at = 0; at < last; at += kWidth) step(at);
      step(last);
    };
    if (job.reducer == Reducer::Sum) {
      with_division(row.divisor, job.divisors, copy);
    } else {
      copy([](Floats values, int64_t) HWY_ATTR { return values; });
    }
    for (int64_t at = 0; at < job.before; at += kWidth) store(padding, to - at - kWidth);
    for (int64_t at = 0; at < job.after; at += kWidth) store(padding, to + job.run + at);

    to += job.result.pitch;
  }
}

}  // namespace

void import_rows(const Import& job) {
  dispatch_element(job.dtype, [&]<class T>(T) HWY_ATTR {
    job.run < kWidth ? import_as<T>(job, Short{job.run}) : import_as<T>(job, Whole());
  });
}

}  // namespace transom::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void transom::cpu::simd::import_rows(const Import& job) { TRANSOM_DISPATCH(import_rows)(job); }
#endif
