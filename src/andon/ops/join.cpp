#include <algorithm>

#include "andon/generated/join_impl.h"
#include "andon/kernels/copy.h"
#include "andon/ops/join_derivatives.h"
#include "andon/ops/layout.h"

namespace andon {
namespace {

// Old programs start from an empty vector and append tensors of any rank to it.
bool is_skipped_by_cat(IntArrayRef sizes) { return sizes.size() == 1 && sizes[0] == 0; }

ScalarType common_dtype(TensorList tensors) {
  ScalarType dtype = tensors[0].dtype();
  for (const Tensor& tensor : tensors) dtype = promote_types(dtype, tensor.dtype());
  return dtype;
}

// Copies `piece` into the memory of `out`, `offset` elements in.
void copy_piece(const Tensor& out, IntArrayRef strides, int64_t offset, const Tensor& piece) {
  if (piece.numel() == 0) return;
  void* start = static_cast<char*>(out.data_ptr()) + offset * out.element_size();
  backend(out).copy->copy({start, out.dtype(), piece.sizes(), strides}, strided(piece));
}

MemoryFormat common_format(TensorList tensors) {
  const MemoryFormat format = suggested_format(tensors[0]);
  const auto agrees = [&](const Tensor& each) { return suggested_format(each) == format; };
  return std::ranges::all_of(tensors, agrees) ? format : MemoryFormat::Contiguous;
}

Tensor cat_with_rank(const char* op, TensorList tensors, int64_t rank, int64_t dim) {
  ANDON_CHECK(!tensors.empty(), "{}: the list of tensors must not be empty", op);
  std::vector<Tensor> raised = tensors.vec();
  for (Tensor& tensor : raised) {
    while (tensor.dim() < rank) tensor = tensor.unsqueeze(0);
  }
  return cat(raised, std::min(dim, raised[0].dim() - 1));
}

}  // namespace

Tensor cat_impl(TensorList tensors, int64_t dim) {
  ANDON_CHECK_VALUE(!tensors.empty(), "cat: the list of tensors must not be empty");
  for (size_t i = 0; i < tensors.size(); ++i) {
    ANDON_CHECK(tensors[i].dim() > 0,
                "cat: each tensor must have a dim, got a 0-dim tensor at position {}", i);
  }
  const Tensor* model = std::ranges::find_if(
      tensors, [](const Tensor& each) { return !is_skipped_by_cat(each.sizes()); });
  if (model == tensors.end()) return allocate("cat", 0, common_dtype(tensors), tensors[0].device());
  dim = wrap_dim("cat", dim, model->dim());
  Shape sizes(model->sizes());
  int64_t total = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const IntArrayRef own = tensors[i].sizes();
    if (is_skipped_by_cat(own)) continue;
    if (own.size() == sizes.size()) sizes[dim] = own[dim];
    ANDON_CHECK(own == sizes,
                "cat: shapes must match except in dim {}, got {} and, at position {}, {}", dim,
                model->sizes(), i, own);
    ANDON_CHECK(!add_overflows(total, own[dim], total), "cat: the size of dim {} overflows int64",
                dim);
  }
  sizes[dim] = total;
  Tensor out = allocate_strided("cat", sizes, strides_for("cat", sizes, common_format(tensors)),
                                common_dtype(tensors), model->device());
  int64_t start = 0;
  for (const Tensor& piece : tensors) {
    if (is_skipped_by_cat(piece.sizes())) continue;
    copy_piece(out, out.strides(), start * out.strides()[dim], piece);
    start += piece.sizes()[dim];
  }
  return out;
}

std::vector<Tensor> cat_backward(const Tensor& grad,
                                 const std::vector<autograd::TensorFacts>& inputs, int64_t dim) {
  std::vector<Tensor> grads;
  int64_t start = 0;
  for (const autograd::TensorFacts& input : inputs) {
    if (is_skipped_by_cat(input.sizes())) {
      grads.push_back(grad.new_zeros(0));
    } else {
      grads.push_back(grad.narrow(dim, start, input.size(dim)));
      start += input.size(dim);
    }
  }
  return grads;
}

Tensor stack_impl(TensorList tensors, int64_t dim) {
  ANDON_CHECK(!tensors.empty(), "stack: the list of tensors must not be empty");
  const IntArrayRef each = tensors[0].sizes();
  dim = wrap_dim("stack", dim, tensors[0].dim() + 1);
  for (size_t i = 0; i < tensors.size(); ++i) {
    ANDON_CHECK(tensors[i].sizes() == each,
                "stack: shapes must be equal, got {} and, at position {}, {}", each, i,
                tensors[i].sizes());
  }
  Shape sizes(each);
  sizes.insert(sizes.begin() + dim, static_cast<int64_t>(tensors.size()));
  Tensor out = allocate("stack", sizes, common_dtype(tensors), tensors[0].device());
  Shape strides(out.strides());
  strides.erase(strides.begin() + dim);
  for (int64_t i = 0; i < sizes[dim]; ++i)
    copy_piece(out, strides, i * out.strides()[dim], tensors[i]);
  return out;
}

Tensor hstack_impl(TensorList tensors) { return cat_with_rank("hstack", tensors, 1, 1); }

Tensor vstack_impl(TensorList tensors) { return cat_with_rank("vstack", tensors, 2, 0); }

Tensor repeat_impl(const Tensor& self, IntArrayRef repeats) {
  ANDON_CHECK(repeats.size() >= self.sizes().size(),
              "repeat: there must be a count for each dim, got {} for shape {}", repeats,
              self.sizes());
  const size_t lead = repeats.size() - self.sizes().size();
  Shape sizes(repeats.size());
  // Each dim of the result, seen as two: which copy, and where in it.
  Shape paired_sizes;
  Shape paired_strides;
  for (size_t d = 0; d < repeats.size(); ++d) {
    const int64_t size = d < lead ? 1 : self.sizes()[d - lead];
    ANDON_CHECK(repeats[d] >= 0 && !multiply_overflows(repeats[d], size, sizes[d]),
                "repeat: the counts must not be negative or overflow, got {} for shape {}", repeats,
                self.sizes());
    paired_sizes.append({repeats[d], size});
    paired_strides.append({0, d < lead ? 0 : self.strides()[d - lead]});
  }
  Tensor out = allocate("repeat", sizes, self.dtype(), self.device());
  if (out.numel() == 0) return out;
  backend(out).copy->copy(
      {out.data_ptr(), out.dtype(), paired_sizes, contiguous_strides(paired_sizes)},
      {self.data_ptr(), self.dtype(), paired_sizes, paired_strides});
  return out;
}

Tensor repeat_backward(const Tensor& grad, IntArrayRef sizes, IntArrayRef repeats) {
  const size_t lead = repeats.size() - sizes.size();
  Shape paired;
  Shape summed;
  for (size_t d = 0; d < repeats.size(); ++d) {
    const int64_t size = d < lead ? 1 : sizes[d - lead];
    paired.append({repeats[d], size});
    summed.append({1, size});
  }
  return grad.reshape(paired).sum_to_size(summed).reshape(sizes);
}

Tensor tile_impl(const Tensor& self, IntArrayRef dims) {
  Shape repeats(self.sizes().size() - std::min(self.sizes().size(), dims.size()), 1);
  repeats.append(dims);
  return self.repeat(repeats);
}

Tensor constant_pad_nd_impl(const Tensor& self, IntArrayRef pad, Scalar value) {
  ANDON_CHECK(pad.size() % 2 == 0 && pad.size() / 2 <= self.sizes().size(),
              "pad: there must be two amounts for each of at most {} dims, got {}", self.dim(),
              pad);
  Shape sizes(self.sizes());
  Tensor kept = self;
  for (size_t pair = 0; pair < pad.size() / 2; ++pair) {
    const int64_t d = self.dim() - 1 - static_cast<int64_t>(pair);
    const int64_t before = pad[2 * pair];
    const int64_t after = pad[2 * pair + 1];
    const int64_t size = sizes[d];
    ANDON_CHECK(
        before >= -size && after >= -size - std::min<int64_t>(before, 0) &&
            !add_overflows(size, before, sizes[d]) && !add_overflows(sizes[d], after, sizes[d]),
        "pad: the amounts must not cut more than there is, or overflow, got {} for shape {}", pad,
        self.sizes());
    kept = kept.slice(d, std::max<int64_t>(-before, 0), size + std::min<int64_t>(after, 0));
  }
  Tensor out = allocate_strided("pad", sizes, strides_for("pad", sizes, common_format(self)),
                                self.dtype(), self.device());
  out.fill_(value);
  int64_t offset = 0;
  for (size_t pair = 0; pair < pad.size() / 2; ++pair) {
    offset += std::max<int64_t>(pad[2 * pair], 0) * out.strides()[sizes.size() - 1 - pair];
  }
  copy_piece(out, out.strides(), offset, kept);
  return out;
}

Shape negated(IntArrayRef values) {
  Shape result(values);
  for (int64_t& value : result) value = -value;
  return result;
}

std::vector<Tensor> broadcast_tensors_impl(TensorList tensors) {
  Shape sizes;
  for (const Tensor& tensor : tensors)
    sizes = broadcast_shapes("broadcast_tensors", sizes, tensor.sizes());
  std::vector<Tensor> expanded = tensors.vec();
  for (Tensor& tensor : expanded) {
    if (tensor.sizes() != sizes) tensor = tensor.expand(sizes);
  }
  return expanded;
}

}  // namespace andon
