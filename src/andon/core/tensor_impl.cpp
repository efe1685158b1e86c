#include "andon/core/tensor_impl.h"

#include "andon/core/thread_state.h"

namespace andon {

void VersionCounter::destroy(VersionCounter* counter) { delete counter; }

TensorImpl::TensorImpl(Storage storage, ScalarType dtype, IntArrayRef sizes, IntArrayRef strides,
                       int64_t offset)
    : storage(std::move(storage)),
      dtype(dtype),
      is_inference(thread_state().inference),
      offset_(offset),
      sizes_(sizes),
      strides_(strides) {
  refresh_layout_facts();
}

IntrusivePtr<TensorImpl> TensorImpl::make(Storage storage, ScalarType dtype, IntArrayRef sizes,
                                          IntArrayRef strides, int64_t offset) {
  return IntrusivePtr<TensorImpl>::adopt(
      new TensorImpl(std::move(storage), dtype, sizes, strides, offset));
}

void TensorImpl::destroy(TensorImpl* impl) { delete impl; }

void TensorImpl::set_layout(IntArrayRef sizes, IntArrayRef strides, int64_t offset) {
  // Copied first: the arguments may point into this object.
  Shape new_sizes(sizes);
  Shape new_strides(strides);
  sizes_ = std::move(new_sizes);
  strides_ = std::move(new_strides);
  offset_ = offset;
  refresh_layout_facts();
}

void TensorImpl::refresh_layout_facts() {
  int64_t numel = 1;
  bool contiguous = true;
  for (size_t d = sizes_.size(); d-- > 0;) {
    contiguous &= sizes_[d] == 1 || strides_[d] == numel;
    numel *= sizes_[d];
  }
  numel_ = numel;
  contiguous_ = contiguous || numel == 0;
}

}  // namespace andon
