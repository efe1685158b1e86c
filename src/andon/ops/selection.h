// Which elements of a tensor an indexing op reads or writes.
#pragma once

#include "andon/kernels/index.h"
#include "andon/ops/support.h"

namespace andon {

/// How an op treats its indices. PyTorch's ops differ in both respects.
struct IndexRule {
  const char* op;
  /// What an index out of range raises.
  ErrorKind error;
  /// Whether a negative index counts from the end.
  bool wraps = false;
};

/// Every index is checked when a selection is made. A 0-dim tensor counts as a vector of one.
class Selection {
 public:
  /// `self[indices]`.
  static Selection advanced(const char* op, const Tensor& self, TensorList indices);
  /// Whole slices along `dim`, which is not negative. The dims of `index` take its place.
  static Selection slices(const IndexRule& rule, const Tensor& self, int64_t dim,
                          const Tensor& index);
  /// One element for each of `index`, which replaces its coordinate along `dim`, as in `gather`.
  static Selection elements(const IndexRule& rule, const Tensor& self, int64_t dim,
                            const Tensor& index);

  IntArrayRef sizes() const { return sizes_; }

  /// A contiguous copy of the selected elements.
  Tensor take() const;
  /// Writes `values`, which has the tensor's dtype and broadcasts to the selection.
  void put(const Tensor& values, Combine combine) const;

 private:
  /// An index and the dim that it runs along.
  struct Axis {
    Tensor positions;
    int64_t size;
    int64_t stride;
  };

  Selection(const char* op, const Tensor& self) : op_(op), self_(&self) {}
  /// Checks the indices and turns them into one. They broadcast to `sizes`.
  void set_axes(const IndexRule& rule, ArrayRef<Axis> axes, IntArrayRef sizes);
  /// Puts the dims of the index, with `sizes`, before kept dim `at`.
  void insert_index_dims(size_t at, IntArrayRef sizes);
  void keep_dim(int64_t dim);
  Picked picked(bool distinct) const;

  const char* op_;
  const Tensor* self_;
  Shape sizes_;
  Shape strides_;
  Axis axis_{};
  /// One for each dim of the selection.
  Shape position_strides_;
};

/// Throws unless every element of the int64 `index` can address a dim of `size`.
void check_in_range(const IndexRule& rule, const Tensor& index, int64_t size);

/// An index of at most one dim, reshaped so that the slices it selects have the rank of `self`.
Tensor slice_index(const char* op, const Tensor& self, const Tensor& index);

/// Throws unless `index` is int64 and addresses the flattened `self`, from either end.
void check_flat_index(const char* op, const Tensor& self, const Tensor& index);

/// `RuntimeError` unless `index` is int32 or int64.
void check_index_dtype(const char* op, const Tensor& index);

}  // namespace andon
