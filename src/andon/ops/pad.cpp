#include <algorithm>

#include "andon/generated/index.h"
#include "andon/generated/join.h"
#include "andon/generated/pad_impl.h"

namespace andon {
namespace {

Tensor pad_dim(const Tensor& input, int64_t dim, int64_t before, int64_t after,
               std::string_view mode) {
  const int64_t size = input.size(dim);
  // A reflection leaves out the edge, and a circle goes round once.
  const int64_t limit = mode == "reflect" ? size - 1 : mode == "circular" ? size : INT32_MAX;
  ANDON_CHECK(std::max(before, after) <= limit,
              "pad: mode '{}' can add at most {} to each end of dim {}, got ({}, {}) for shape {}",
              mode, limit, dim, before, after, input.sizes());
  ANDON_CHECK(size > 0 && std::min(before, after) >= -size && size + before + after > 0,
              "pad: dim {} must not be or become empty, got ({}, {}) for shape {}", dim, before,
              after, input.sizes());
  const auto kept = [&](const Tensor& whole, int64_t crop_before, int64_t crop_after) {
    return whole.narrow(dim, crop_before, whole.size(dim) - crop_before - crop_after);
  };
  const int64_t crop_before = std::max<int64_t>(-before, 0);
  const int64_t crop_after = std::max<int64_t>(-after, 0);
  before += crop_before;
  after += crop_after;

  if (mode == "circular") {
    const Tensor body = kept(input, crop_before, crop_after);
    return cat(
        {body.narrow(dim, body.size(dim) - before, before), body, body.narrow(dim, 0, after)}, dim);
  }
  const auto border = [&](int64_t count, bool at_end) {
    if (mode == "reflect")
      return flip(input.narrow(dim, at_end ? size - 1 - count : 1, count), dim);
    Shape sizes(input.sizes());
    sizes[dim] = count;
    return input.narrow(dim, at_end ? size - 1 : 0, 1).expand(sizes);
  };
  const Tensor padded = cat({border(before, false), input, border(after, true)}, dim);
  return crop_before + crop_after == 0 ? padded
                                       : kept(padded, crop_before, crop_after).contiguous();
}

}  // namespace

Tensor pad_impl(const Tensor& input, IntArrayRef pad, std::string_view mode,
                std::optional<double> value) {
  if (mode == "constant") return constant_pad_nd(input, pad, value.value_or(0));
  ANDON_CHECK_IMPLEMENTED(
      mode == "reflect" || mode == "replicate" || mode == "circular",
      "pad: mode must be 'constant', 'reflect', 'replicate' or 'circular', got '{}'", mode);
  const auto dims = static_cast<int64_t>(pad.size() / 2);
  ANDON_CHECK(pad.size() % 2 == 0 && dims <= input.dim(),
              "pad: pad must hold two amounts for each of the last dims, got {} for shape {}", pad,
              input.sizes());
  ANDON_CHECK(value.value_or(0) == 0, "pad: mode '{}' takes no value", mode);
  const int64_t leading = input.dim() - dims;
  ANDON_CHECK_IMPLEMENTED(
      dims >= 1 && dims <= 3 && (leading == 1 || leading == 2),
      "pad: mode '{}' pads the 1 to 3 dims after the batch and channel, got {} for shape {}", mode,
      pad, input.sizes());
  Tensor result = input;
  for (int64_t i = 0; i < dims; ++i) {
    result = pad_dim(result, input.dim() - 1 - i, pad[2 * i], pad[2 * i + 1], mode);
  }
  return result;
}

}  // namespace andon
