// The table of operators, the parser of their arguments and the rule for autocast.
#include "operators.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <array>
#include <utility>

#include "module.hpp"

namespace transom::python {
namespace {

using core::Form;

Padding read_padding(const Argument& padding) {
  if (padding.is_text()) {
    if (padding.text() != "same") padding.refuse("must be 'same' if it is a string");
    return Padding::same();
  }
  if (!padding.is_sequence() || padding.size() == 0 || !padding[0].is_sequence()) {
    return Padding::symmetric(padding.integers());
  }
  const auto side = [&](int which) {
    return padding.list([&](const Argument& pair) {
      if (!pair.is_sequence()) pair.wrong_type("all ints or all (before, after) pairs");
      if (pair.size() != 2) pair.refuse("must have two entries in each pair");
      return pair[which].integer();
    });
  };
  return Padding::per_side(side(0), side(1));
}

/// PyTorch repeats a bare size or scale over the axes, but not a sequence of one.
Argument one_per_axis(const Argument& sizes, int rank) {
  if (sizes.is_sequence() && rank > 0 && sizes.size() != rank) {
    sizes.refuse("must have one entry for each of ", rank, " spatial axes");
  }
  return sizes;
}

OutputSize read_output_size(const Argument& size, int rank) {
  if (!size.is_sequence()) return {size.integer()};
  return one_per_axis(size, rank).list([](const Argument& entry) {
    return entry.optional(&Argument::integer);
  });
}

/// A truth must be a bool by now: see `Operator.normalized` in transom/_operators.py.
template <Form kForm>
auto read(const Argument& value, int rank) {
  if constexpr (kForm == Form::Sizes) {
    return value.integers();
  } else if constexpr (kForm == Form::Stride) {
    return value.is_none() ? Dims{} : value.integers();
  } else if constexpr (kForm == Form::Padding) {
    return read_padding(value);
  } else if constexpr (kForm == Form::OutputSize) {
    return read_output_size(value, rank);
  } else if constexpr (kForm == Form::ResizeSize) {
    return value.is_none() ? Dims{} : one_per_axis(value, rank).integers();
  } else if constexpr (kForm == Form::ScaleFactor) {
    return value.is_none() ? SmallList<double>{} : one_per_axis(value, rank).reals();
  } else if constexpr (kForm == Form::OptionalInteger) {
    return value.optional(&Argument::integer);
  } else if constexpr (kForm == Form::Mode) {
    return value.mode();
  } else if constexpr (kForm == Form::OptionalFlag) {
    return value.optional(&Argument::flag);
  } else if constexpr (kForm == Form::OptionalTruth) {
    return value.optional(&Argument::flag).value_or(false);
  } else if constexpr (kForm == Form::Indices) {
    return value.flag() ? Indices::Flat : Indices::None;
  } else {
    return value.flag();
  }
}

/// Fills the members whose forms `Wanted` accepts. An argument past the last is None.
template <class Wanted>
Operator parse(const NamedOperator& named, const nb::tuple& arguments, int rank, Wanted wanted) {
  Operator parsed = named.defaults;
  std::visit(
      [&](auto& op) {
        Py_ssize_t at = 0;
        core::for_each_parameter(op, [&]<Form kForm>(core::Parameter<kForm> each, auto& member) {
          const bool is_given = at < PyTuple_GET_SIZE(arguments.ptr());
          PyObject* value = is_given ? PyTuple_GET_ITEM(arguments.ptr(), at++) : Py_None;
          if (wanted(kForm)) member = read<kForm>({named.name, each.name, value}, rank);
        });
      },
      parsed);
  return parsed;
}

template <class Op>
void add_family(std::deque<NamedOperator>& all) {
  for (const int rank : core::HasRank<Op> ? Dims{2, 1, 3} : Dims{0}) {
    Op op;
    if constexpr (core::HasRank<Op>) op.rank = rank;
    all.emplace_back(name_of(op), Op::kFamily, rank, core::record_of(op), op);
  }
}

template <class... Ops>
auto* all_operators(const std::variant<Ops...>* /*families*/) {
  auto* const all = new std::deque<NamedOperator>;
  all->emplace_back("linear", "linear");
  (add_family<Ops>(*all), ...);
  return all;
}

/// The fields of an `_operators.Operator`.
nb::tuple describe(const NamedOperator& named) {
  constexpr std::array kSizings{"sliding", "adaptive", "resize", "product"};
  constexpr std::array kForms{
      "sizes",        "stride",           "padding", "output_size", "resize_size",
      "scale_factor", "optional_integer", "mode",    "flag",        "optional_flag",
      "truth",        "optional_truth",   "indices"};
  nb::list parameters;
  const auto add = [&]<Form kForm>(core::Parameter<kForm> each, const auto& /*member*/) {
    parameters.append(nb::make_tuple(each.name, kForms[static_cast<std::size_t>(kForm)],
                                     named.rank >= each.fewest_axes));
  };
  if (!named.is_product()) {
    std::visit([&](const auto& op) { core::for_each_parameter(op, add); }, named.defaults);
  }
  const char* reduction = core::spelling_of(named.record.reduction);
  return nb::make_tuple(named.python_name, named.family, named.rank,
                        kSizings[static_cast<std::size_t>(named.record.sizing)],
                        named.is_product() ? "" : reduction, named.selects(), parameters);
}

}  // namespace

std::deque<NamedOperator>& named_operators() {
  // Never destroyed: other threads may still make calls while the process exits.
  static auto* const all = all_operators(static_cast<const Operator*>(nullptr));
  return *all;
}

NamedOperator& operator_named(nb::handle name) {
  for (NamedOperator& named : named_operators()) {
    if (named.python_name.is(name)) return named;  // Python interns the names in its source.
  }
  const Argument argument("transom", "operator", name);
  const std::string_view text = argument.text();
  for (NamedOperator& named : named_operators()) {
    if (named.name == text) return named;
  }
  argument.refuse("must be the name of a function in transom.functional");
}

Operator parse_operator(const NamedOperator& named, const nb::tuple& arguments, int input_rank,
                        bool offsets) {
  if (named.is_product()) return {};
  Operator op = parse(named, arguments, named.spatial_rank(input_rank), [](Form) { return true; });
  if (offsets) core::record_offsets(op);
  return op;
}

Autocast autocast_rule(const NamedOperator& named, const nb::tuple& arguments, int input_rank,
                       bool is_cuda) {
  if (named.is_product()) return Autocast::CastsToLowPrecision;
  const auto decides = [](Form form) { return form == Form::Mode || form == Form::Indices; };
  const auto [sizing, reduction, indices] = core::record_of(parse(named, arguments, 0, decides));
  const bool resamples = reduction == core::Reduction::Resize;
  const bool slides_with_indices = sizing == Sizing::Sliding && indices == Indices::Flat;
  const bool is_3d = named.spatial_rank(input_rank) == 3;
  const bool widens = is_cuda ? resamples : is_3d && !resamples && !slides_with_indices;
  return widens ? Autocast::CastsToFloat32 : Autocast::KeepsDtype;
}

void define_operators(nb::module_& module) {
  module.def("operators", [] {
    nb::list records;
    for (const NamedOperator& named : named_operators()) records.append(describe(named));
    return records;
  });
  module.def("spatial_rank", [](nb::handle name, int input_rank) {
    return operator_named(name).spatial_rank(input_rank);
  });
  module.attr("KEEPS_DTYPE") = static_cast<int>(Autocast::KeepsDtype);
  module.attr("CASTS_TO_FLOAT32") = static_cast<int>(Autocast::CastsToFloat32);
  module.def("autocast_rule", [](nb::handle name, const nb::tuple& arguments, int rank, bool cuda) {
    return static_cast<int>(autocast_rule(operator_named(name), arguments, rank, cuda));
  });
}

}  // namespace transom::python
