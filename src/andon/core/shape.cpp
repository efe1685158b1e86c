#include "andon/core/shape.h"

#include <algorithm>
#include <ostream>

namespace andon {
namespace {

// Dims from the innermost in memory to the outermost.
Shape format_order(size_t ndim, MemoryFormat format) {
  Shape order;
  const bool channels_last = format != MemoryFormat::Contiguous;
  if (channels_last) order.push_back(1);
  for (auto d = static_cast<int64_t>(ndim) - 1; d >= 0; --d) {
    if (!channels_last || d != 1) order.push_back(d);
  }
  return order;
}

// As `format_order`, read off strides. A broadcast dim has no place in memory, so it stays put.
Shape stride_order(IntArrayRef sizes, IntArrayRef strides) {
  Shape order = format_order(sizes.size(), MemoryFormat::Contiguous);
  for (size_t i = 1; i < order.size(); ++i) {
    size_t moving = i;
    for (size_t j = i; j-- > 0;) {
      const int64_t inner = order[j];
      const int64_t outer = order[moving];
      if (strides[inner] == 0 || strides[outer] == 0) continue;
      if (strides[inner] < strides[outer]) break;
      if (strides[inner] > strides[outer] || sizes[inner] > sizes[outer]) {
        std::swap(order[j], order[moving]);
        moving = j;
      }
    }
  }
  return order;
}

Shape strides_in_order(IntArrayRef sizes, IntArrayRef order) {
  Shape strides(sizes.size());
  uint64_t step = 1;  // Unsigned: sizes that overflow are refused later, by `checked_numel`.
  for (const int64_t d : order) {
    strides[d] = static_cast<int64_t>(step);
    step *= static_cast<uint64_t>(std::max<int64_t>(sizes[d], 1));
  }
  return strides;
}

bool is_gapless_in_order(IntArrayRef sizes, IntArrayRef strides, IntArrayRef order) {
  int64_t step = 1;
  for (const int64_t d : order) {
    if (sizes[d] != 1 && strides[d] != step) return false;
    step *= sizes[d];
  }
  return true;
}

bool is_empty(IntArrayRef sizes) { return std::find(sizes.begin(), sizes.end(), 0) != sizes.end(); }

size_t required_rank(MemoryFormat format) { return format == MemoryFormat::ChannelsLast ? 4 : 5; }

}  // namespace

uint64_t dim_mask(const char* op, IntArrayRef dims, int64_t ndim) {
  ANDON_CHECK(ndim <= kMaxDims, "{}: a tensor has at most {} dims, got {}", op, kMaxDims, ndim);
  uint64_t mask = 0;
  for (const int64_t dim : dims) {
    const uint64_t bit = uint64_t{1} << wrap_dim(op, dim, ndim);
    ANDON_CHECK((mask & bit) == 0, "{}: each dim may appear once, got {}", op, dims);
    mask |= bit;
  }
  return mask;
}

bool multiply_overflows(int64_t a, int64_t b, int64_t& product) {
  product = static_cast<int64_t>(static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  if (((static_cast<uint64_t>(a) | static_cast<uint64_t>(b)) >> 31) == 0 || a == 0) return false;
  return a == -1 ? b == INT64_MIN : product / a != b;
}

bool add_overflows(int64_t a, int64_t b, int64_t& sum) {
  sum = static_cast<int64_t>(static_cast<uint64_t>(a) + static_cast<uint64_t>(b));
  return ((a ^ sum) & (b ^ sum)) < 0;
}

int64_t checked_numel(const char* op, IntArrayRef sizes) {
  ANDON_CHECK(sizes.size() <= kMaxDims, "{}: a tensor has at most {} dims, got {}", op, kMaxDims,
              sizes.size());
  // Zeros count as one, so that no product of some of the sizes, such as a stride, can overflow.
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : sizes) {
    ANDON_CHECK(size >= 0, "{}: sizes must not be negative, got {}", op, sizes);
    empty |= size == 0;
    ANDON_CHECK(size == 0 || !multiply_overflows(product, size, product),
                "{}: the number of elements overflows int64 for shape {}", op, sizes);
  }
  return empty ? 0 : product;
}

int64_t checked_extent(const char* op, IntArrayRef sizes, IntArrayRef strides) {
  ANDON_CHECK(sizes.size() == strides.size(),
              "{}: there must be one stride per dim, got shape {} and strides {}", op, sizes,
              strides);
  const int64_t numel = checked_numel(op, sizes);
  int64_t extent = 1;
  for (size_t d = 0; d < sizes.size(); ++d) {
    ANDON_CHECK(strides[d] >= 0, "{}: strides must not be negative, got {}", op, strides);
    int64_t reach = 0;
    ANDON_CHECK(numel == 0 || (!multiply_overflows(sizes[d] - 1, strides[d], reach) &&
                               !add_overflows(extent, reach, extent)),
                "{}: the storage size overflows int64 for shape {} and strides {}", op, sizes,
                strides);
  }
  return numel == 0 ? 0 : extent;
}

Shape contiguous_strides(IntArrayRef sizes) {
  Shape strides(sizes.size());
  uint64_t step = 1;
  for (size_t d = sizes.size(); d-- > 0;) {
    strides[d] = static_cast<int64_t>(step);
    step *= static_cast<uint64_t>(std::max<int64_t>(sizes[d], 1));
  }
  return strides;
}

Shape strides_for(const char* op, IntArrayRef sizes, MemoryFormat format) {
  if (format == MemoryFormat::Contiguous) return contiguous_strides(sizes);
  ANDON_CHECK(format != MemoryFormat::Preserve,
              "{}: preserve_format has no layout to preserve here", op);
  ANDON_CHECK(sizes.size() == required_rank(format),
              "{}: this channels_last format needs {} dims, got shape {}", op,
              required_rank(format), sizes);
  return strides_in_order(sizes, format_order(sizes.size(), format));
}

Shape dense_strides_like(IntArrayRef sizes, IntArrayRef strides) {
  return strides_in_order(sizes, stride_order(sizes, strides));
}

bool is_contiguous(IntArrayRef sizes, IntArrayRef strides, MemoryFormat format) {
  if (format == MemoryFormat::Contiguous || format == MemoryFormat::Preserve) {
    return is_empty(sizes) ||
           is_gapless_in_order(sizes, strides,
                               format_order(sizes.size(), MemoryFormat::Contiguous));
  }
  return sizes.size() == required_rank(format) &&
         is_gapless_in_order(sizes, strides, format_order(sizes.size(), format));
}

bool is_dense(IntArrayRef sizes, IntArrayRef strides) {
  return is_empty(sizes) || is_gapless_in_order(sizes, strides, stride_order(sizes, strides));
}

Shape broadcast_shapes(const char* op, IntArrayRef a, IntArrayRef b) {
  const IntArrayRef shorter = a.size() < b.size() ? a : b;
  Shape result(a.size() < b.size() ? b : a);
  const size_t lead = result.size() - shorter.size();
  for (size_t d = 0; d < shorter.size(); ++d) {
    int64_t& size = result[lead + d];
    ANDON_CHECK(
        size == shorter[d] || size == 1 || shorter[d] == 1,
        "{}: sizes must match or be 1 to broadcast, got shapes {} and {}, which differ at dim {}",
        op, a, b, lead + d);
    if (size == 1) size = shorter[d];
  }
  return result;
}

bool is_expandable_to(IntArrayRef sizes, IntArrayRef target) {
  if (sizes.size() > target.size()) return false;
  const size_t lead = target.size() - sizes.size();
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] != 1 && sizes[d] != target[lead + d]) return false;
  }
  return true;
}

Shape broadcast_strides(IntArrayRef sizes, IntArrayRef strides, IntArrayRef target) {
  Shape result(target.size());
  const size_t lead = target.size() - sizes.size();
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (sizes[d] == target[lead + d]) result[lead + d] = strides[d];
  }
  return result;
}

std::ostream& operator<<(std::ostream& stream, IntArrayRef values) {
  return stream << to_string(values);
}

}  // namespace andon
