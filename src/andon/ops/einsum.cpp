// Contractions over labelled dims. Each pair of operands becomes one `bmm`.
#include <algorithm>
#include <bitset>
#include <numeric>

#include "andon/generated/contraction_impl.h"
#include "andon/generated/view.h"
#include "andon/ops/composite.h"

namespace andon {
namespace {

// Labels are A-Z, a-z, and then the dims under an ellipsis, numbered so that they align at the end.
constexpr int64_t kLetters = 52;
constexpr int64_t kLabels = 2 * kMaxDims;
using LabelSet = std::bitset<kLabels>;

LabelSet set_of(IntArrayRef labels) {
  LabelSet set;
  for (const int64_t label : labels) set[label] = true;
  return set;
}

Shape those_in(IntArrayRef labels, const LabelSet& set) {
  Shape kept;
  for (const int64_t label : labels) {
    if (set[label]) kept.push_back(label);
  }
  return kept;
}

Shape joined(std::initializer_list<IntArrayRef> lists) {
  Shape all;
  for (const IntArrayRef list : lists) all.append(list);
  return all;
}

/// A tensor and a label for each of its dims.
struct Term {
  Tensor tensor;
  Shape labels;

  int64_t dim_of(int64_t label) const { return std::ranges::find(labels, label) - labels.begin(); }

  Shape dims_of(Shape some) const {
    for (int64_t& label : some) label = dim_of(label);
    return some;
  }

  Shape sizes_of(Shape some) const {
    for (int64_t& label : some) label = tensor.sizes()[dim_of(label)];
    return some;
  }

  Tensor ordered_as(IntArrayRef order) const {
    return order == labels ? tensor : tensor.permute(dims_of(order));
  }

  /// One dim for each group of labels.
  Tensor grouped(IntArrayRef batch, IntArrayRef rows, IntArrayRef columns) const {
    const auto count = [&](IntArrayRef group) { return checked_numel("einsum", sizes_of(group)); };
    const Shape sizes{count(batch), count(rows), count(columns)};
    const Tensor ordered = ordered_as(joined({batch, rows, columns}));
    return ordered.sizes() == sizes ? ordered : ordered.reshape(sizes);
  }

  void sum_all_but(const LabelSet& kept, std::optional<ScalarType> dtype) {
    const Shape dims = dims_of(those_in(labels, ~kept));
    if (dims.empty()) return;
    tensor = tensor.sum(dims, /*keepdim=*/false, dtype);
    labels = those_in(labels, kept);
  }

  void drop_single(int64_t dim) {
    tensor = tensor.squeeze(dim);
    labels.erase(labels.begin() + dim);
  }
};

/// Labels that the two share have equal sizes. Those outside `kept` are summed over.
Term contract(Term a, Term b, const LabelSet& kept) {
  const LabelSet shared = set_of(a.labels) & set_of(b.labels);
  a.sum_all_but(kept | shared, a.tensor.dtype());
  b.sum_all_but(kept | shared, b.tensor.dtype());
  const Shape batch = those_in(a.labels, shared & kept);
  const Shape depth = those_in(a.labels, shared & ~kept);
  const Shape rows = those_in(a.labels, ~shared);
  const Shape columns = those_in(b.labels, ~shared);
  const Tensor left = a.grouped(batch, rows, depth);
  const Tensor right = b.grouped(batch, depth, columns);
  const Shape sizes = joined({a.sizes_of(batch), a.sizes_of(rows), b.sizes_of(columns)});
  return {left.size(2) == 1 ? (left * right).reshape(sizes) : _unsafe_view(left.bmm(right), sizes),
          joined({batch, rows, columns})};
}

/// What the equation says about one operand, or the output.
struct Subscripts {
  Shape letters;
  /// How many letters precede the ellipsis, if there is one.
  std::optional<size_t> ellipsis;

  Subscripts(std::string_view equation, std::string_view text) {
    for (size_t i = 0; i < text.size(); ++i) {
      const char c = text[i];
      if (c >= 'A' && c <= 'Z') {
        letters.push_back(c - 'A');
      } else if (c >= 'a' && c <= 'z') {
        letters.push_back(c - 'a' + 26);
      } else if (c != ' ') {
        ANDON_CHECK(text.substr(i, 3) == "..." && !ellipsis,
                    "einsum: subscripts must be letters and at most one '...', got '{}' in '{}'",
                    text, equation);
        ellipsis = letters.size();
        i += 2;
      }
    }
  }

  /// With the ellipsis standing for `width` dims.
  Shape labels(int64_t width) const {
    Shape all = letters;
    for (int64_t back = 0; ellipsis && back < width; ++back)
      all.insert(all.begin() + *ellipsis, kLetters + back);
    return all;
  }
};

std::string name_of(int64_t label) {
  if (label >= kLetters) return format("dim {} under '...'", kLetters - label - 1);
  return format("'{}'",
                std::string(1, static_cast<char>(label < 26 ? 'A' + label : 'a' + label - 26)));
}

std::vector<Term> read_inputs(std::string_view equation, std::string_view text,
                              TensorList tensors) {
  const auto named = static_cast<size_t>(std::ranges::count(text, ',')) + 1;
  ANDON_CHECK(named == tensors.size(), "einsum: '{}' names {} operands, got {}", equation, named,
              tensors.size());
  std::vector<Term> terms;
  for (const Tensor& tensor : tensors) {
    const std::string_view own = text.substr(0, text.find(','));
    text.remove_prefix(std::min(own.size() + 1, text.size()));
    const Subscripts subscripts(equation, own);
    const int64_t width = tensor.dim() - static_cast<int64_t>(subscripts.letters.size());
    ANDON_CHECK(subscripts.ellipsis ? width >= 0 : width == 0,
                "einsum: operand {} needs a dim for each of the subscripts '{}', got shape {}",
                terms.size(), own, tensor.sizes());
    terms.push_back({tensor, subscripts.labels(width)});
  }
  return terms;
}

/// Without `text`: the ellipsis, then in alphabetical order the letters that appear once.
Shape read_output(std::string_view equation, std::optional<std::string_view> text,
                  const std::vector<Term>& terms) {
  std::array<int64_t, kLabels> uses{};
  for (const Term& term : terms) {
    for (const int64_t label : term.labels) ++uses[label];
  }
  const int64_t width = std::find(uses.begin() + kLetters, uses.end(), 0) - uses.begin() - kLetters;
  Subscripts output(equation, text.value_or("..."));
  for (int64_t label = 0; !text && label < kLetters; ++label) {
    if (uses[label] == 1) output.letters.push_back(label);
  }
  for (const int64_t label : output.letters) {
    ANDON_CHECK(std::exchange(uses[label], 0) > 0,
                "einsum: an output subscript must appear in an operand and only once in the "
                "output, got {} in '{}'",
                name_of(label), equation);
  }
  return output.labels(width);
}

/// A label that an operand repeats selects a diagonal.
void take_diagonals(Term& term, size_t operand) {
  for (int64_t later = 1; later < term.tensor.dim();) {
    const int64_t label = term.labels[later];
    const int64_t earlier = term.dim_of(label);
    if (earlier == later) {
      ++later;
      continue;
    }
    ANDON_CHECK(term.tensor.size(earlier) == term.tensor.size(later),
                "einsum: operand {} repeats {}, so those dims must be equal, got {} and {}",
                operand, name_of(label), term.tensor.size(earlier), term.tensor.size(later));
    term.tensor = term.tensor.diagonal(0, earlier, later).movedim(-1, earlier);
    term.labels.erase(term.labels.begin() + later);
  }
}

/// Drops each dim of size 1 that stands for a longer one, so that nothing has to be expanded.
void drop_broadcast_dims(std::vector<Term>& terms) {
  Shape sizes(kLabels, 1);
  for (size_t operand = 0; operand < terms.size(); ++operand) {
    const Term& term = terms[operand];
    for (int64_t d = 0; d < term.tensor.dim(); ++d) {
      int64_t& size = sizes[term.labels[d]];
      const int64_t own = term.tensor.size(d);
      ANDON_CHECK(own == size || own == 1 || size == 1,
                  "einsum: {} must have size {}, as in an earlier operand, or 1, got {} in "
                  "operand {}",
                  name_of(term.labels[d]), size, own, operand);
      if (own != 1) size = own;
    }
  }
  for (Term& term : terms) {
    for (int64_t d = term.tensor.dim() - 1; d >= 0; --d) {
      if (term.tensor.size(d) != sizes[term.labels[d]]) term.drop_single(d);
    }
  }
}

/// Replaces two terms with their contraction, which goes to the end of the list.
void contract_pair(std::vector<Term>& terms, int64_t i, int64_t j, LabelSet kept) {
  const auto count = static_cast<int64_t>(terms.size());
  ANDON_CHECK(i != j && std::min(i, j) >= 0 && std::max(i, j) < count,
              "einsum: path must name two of the {} operands that are left, got {} and {}", count,
              i, j);
  Term a = std::move(terms[i]);
  Term b = std::move(terms[j]);
  terms.erase(terms.begin() + std::max(i, j));
  terms.erase(terms.begin() + std::min(i, j));
  for (const Term& term : terms) kept |= set_of(term.labels);
  terms.push_back(contract(std::move(a), std::move(b), kept));
}

}  // namespace

// The order never follows from the sizes, which would tie a sample's bits to its batch.
Tensor einsum_impl(std::string_view equation, TensorList tensors, OptionalIntArrayRef path) {
  const size_t arrow = equation.find("->");
  std::vector<Term> terms = read_inputs(equation, equation.substr(0, arrow), tensors);
  const Shape output = read_output(
      equation,
      arrow == std::string_view::npos ? std::nullopt : std::optional(equation.substr(arrow + 2)),
      terms);
  const size_t steps = terms.size() - 1;
  ANDON_CHECK(!path || path->size() == 2 * steps,
              "einsum: path must hold {} pairs for {} operands, got {}", steps, terms.size(),
              *path);
  for (size_t i = 0; i < terms.size(); ++i) take_diagonals(terms[i], i);
  drop_broadcast_dims(terms);
  const LabelSet kept = set_of(output);
  for (size_t step = 0; step < steps; ++step) {
    if (path) {
      contract_pair(terms, (*path)[2 * step], (*path)[2 * step + 1], kept);
    } else if (step == 0) {
      contract_pair(terms, 0, 1, kept);
    } else {
      contract_pair(terms, static_cast<int64_t>(terms.size()) - 1, 0, kept);
    }
  }
  terms[0].sum_all_but(kept, std::nullopt);
  const Tensor result = terms[0].ordered_as(output);
  return result.is_same(tensors[0]) ? alias(result) : result;
}

Tensor tensordot_impl(const Tensor& self, const Tensor& other, IntArrayRef dims_self,
                      IntArrayRef dims_other) {
  const char* op = "tensordot";
  ANDON_CHECK(dims_self.size() == dims_other.size(),
              "{}: the lists of dims must be equally long, got {} and {}", op, dims_self,
              dims_other);
  check_same_dtype(op, "other", other, self);
  check_not_bool(op, self.dtype());
  dim_mask(op, dims_self, self.dim());
  dim_mask(op, dims_other, other.dim());
  std::vector<Term> terms{{self, Shape(self.sizes().size())}, {other, Shape(other.sizes().size())}};
  std::iota(terms[0].labels.begin(), terms[0].labels.end(), 0);
  std::iota(terms[1].labels.begin(), terms[1].labels.end(), kMaxDims);
  LabelSet summed;
  for (size_t i = 0; i < dims_self.size(); ++i) {
    const int64_t mine = self.size(dims_self[i]);
    const int64_t theirs = other.size(dims_other[i]);
    ANDON_CHECK(mine == theirs || mine == 1 || theirs == 1,
                "{}: contracted dims must have equal sizes, got dim {} of {} and dim {} of {}", op,
                dims_self[i], self.sizes(), dims_other[i], other.sizes());
    const int64_t label = wrap_dim(op, dims_self[i], self.dim());
    terms[1].labels[wrap_dim(op, dims_other[i], other.dim())] = label;
    summed[label] = true;
  }
  drop_broadcast_dims(terms);
  return contract(terms[0], terms[1], ~summed).tensor;
}

}  // namespace andon
