// The one loop around every functor. Rows take contiguous elements of one type, so whatever is
// strided, broadcast or of another dtype passes through a buffer that stays in the first cache.
#include "andon/kernels/elementwise.h"

#include <algorithm>
#include <array>

#include "andon/core/parallel.h"
#include "andon/kernels/backend.h"
#include "andon/kernels/cpu/convert.h"
#include "andon/kernels/cpu/functor_rows.h"
#include "andon/kernels/loop_plan.h"

namespace andon::cpu {
namespace {

using functors::kMaxInputs;

constexpr int64_t kBufferBytes = 4096;
// Operand 0 is the output.
constexpr size_t kOperands = kMaxInputs + 1;
using Plan = LoopPlan<kOperands>;

struct Kernel {
  FunctorRow row;
  ScalarType dtype;  // What the row reads and writes.

  int64_t buffer_length() const { return kBufferBytes / element_size(dtype); }
};

Kernel find_kernel(const ElementwiseCall& call) {
  static const auto table = [] {
    std::array<FunctorRows, static_cast<size_t>(functors::Id::Count)> all{};
    for (const auto list : {activation_rows(), arithmetic_rows(), compare_rows(), unary_rows()}) {
      for (const FunctorRows& rows : list) all[static_cast<size_t>(rows.id)] = rows;
    }
    return all;
  }();
  const FunctorRows& rows = table[static_cast<size_t>(call.facts.id)];
  if (is_floating(call.dtype)) {
    if (call.dtype != kFloat64 && rows.float32 != nullptr) return {rows.float32, kFloat32};
    return {rows.float64, kFloat64};
  }
  if (!is_signed(call.dtype) && rows.uint8 != nullptr) return {rows.uint8, kUInt8};
  return {rows.int64, kInt64};
}

// One operand's share of a tile. Steps count elements.
struct Patch {
  char* data;
  ScalarType dtype;
  int64_t column_step;
  int64_t row_step;
};

struct Extent {
  int64_t columns;
  int64_t rows;

  int64_t count() const { return columns * rows; }
  bool operator==(const Extent&) const = default;
};

bool is_flat(const Patch& patch, Extent extent) {
  return (patch.column_step == 1 || extent.columns == 1) &&
         (patch.row_step == extent.columns || extent.rows == 1);
}

void copy_patch(const Patch& to, const Patch& from, Extent extent) {
  const ConvertRow convert = convert_row(to.dtype, from.dtype);
  if (is_flat(to, extent) && is_flat(from, extent)) {
    return convert(to.data, 1, from.data, 1, extent.count());
  }
  const int64_t to_bytes = element_size(to.dtype);
  const int64_t from_bytes = element_size(from.dtype);
  // A call for each row costs more than strides do, if the rows are very short.
  if (extent.columns < 8 && extent.columns < extent.rows) {
    for (int64_t c = 0; c < extent.columns; ++c) {
      convert(to.data + c * to.column_step * to_bytes, to.row_step,
              from.data + c * from.column_step * from_bytes, from.row_step, extent.rows);
    }
    return;
  }
  for (int64_t r = 0; r < extent.rows; ++r) {
    convert(to.data + r * to.row_step * to_bytes, to.column_step,
            from.data + r * from.row_step * from_bytes, from.column_step, extent.columns);
  }
}

// One thread's buffers. They remember what they hold, so a number or a bias is gathered once.
class TileRunner {
 public:
  TileRunner(const ElementwiseCall& call, Kernel kernel) : call_(call), kernel_(kernel) {}

  // `locate(operand, k)` gives the patch of operand k.
  template <class Locate>
  void run(Extent extent, const Locate& locate) {
    std::array<const void*, kMaxInputs> inputs{};
    for (size_t k = 0; k < call_.facts.inputs; ++k) {
      const Patch patch = locate(call_.inputs[k], k + 1);
      inputs[k] = is_direct(patch, extent) ? patch.data : gather(k, patch, extent);
    }
    const Patch out = locate(call_.out, 0);
    const bool direct = is_direct(out, extent);
    const Patch results = direct ? out : buffer(kMaxInputs, extent);
    kernel_.row(call_.functor, results.data, inputs.data(), extent.count());
    if (!direct) copy_patch(out, results, extent);
  }

 private:
  struct Held {
    const char* data;
    Extent extent;
  };

  bool is_direct(const Patch& patch, Extent extent) const {
    return patch.dtype == kernel_.dtype && is_flat(patch, extent);
  }

  Patch buffer(size_t k, Extent extent) { return {buffers_[k], kernel_.dtype, 1, extent.columns}; }

  const char* gather(size_t k, const Patch& patch, Extent extent) {
    if (held_[k].data != patch.data || held_[k].extent != extent) {
      copy_patch(buffer(k, extent), patch, extent);
      held_[k] = {patch.data, extent};
    }
    return buffers_[k];
  }

  alignas(64) char buffers_[kOperands][kBufferBytes];
  const ElementwiseCall& call_;
  std::array<Held, kMaxInputs> held_{};
  Kernel kernel_;
};

char* element(const Strided& operand, int64_t offset) {
  return operand.as<char>() + offset * element_size(operand.dtype);
}

void apply_dense(const ElementwiseCall& call, Kernel kernel, int64_t first, int64_t last) {
  bool buffered = call.out.dtype != kernel.dtype;
  for (size_t k = 0; k < call.facts.inputs; ++k) {
    buffered |= call.inputs[k].dtype != kernel.dtype || call.inputs[k].sizes.empty();
  }
  const int64_t length = buffered ? kernel.buffer_length() : last - first;
  TileRunner runner(call, kernel);
  for (int64_t start = first; start < last; start += length) {
    runner.run({std::min(length, last - start), 1}, [&](const Strided& operand, size_t /*k*/) {
      const int64_t step = operand.sizes.empty() ? 0 : 1;
      return Patch{element(operand, start * step), operand.dtype, step, 0};
    });
  }
}

// A tile is part of one long row, or as many short rows as fill a buffer.
void apply_strided(const ElementwiseCall& call, Kernel kernel) {
  std::array<const Strided*, kOperands> operands = {&call.out};
  for (size_t k = 0; k < kMaxInputs; ++k) operands[k + 1] = &call.inputs[k];
  const Plan plan(operands);
  const ArrayRef<Plan::Dim> dims = plan.dims();
  const Plan::Dim columns = dims[0];
  const Plan::Dim rows = dims.size() > 1 ? dims[1] : Plan::Dim{1, {}};

  const int64_t width = std::min(columns.size, kernel.buffer_length());
  const int64_t height = std::min(rows.size, kernel.buffer_length() / width);
  const int64_t across = (columns.size + width - 1) / width;
  const int64_t down = (rows.size + height - 1) / height;
  const int64_t tiles = plan.numel() / (columns.size * rows.size) * across * down;
  const int64_t grain =
      may_overlap_itself(call.out) ? tiles : grain_for(plan.numel() / tiles * call.facts.cost);

  parallel_for(0, tiles, grain, [&](int64_t first, int64_t last) {
    TileRunner runner(call, kernel);
    for (int64_t tile = first; tile < last; ++tile) {
      const int64_t column = tile % across * width;
      const int64_t row = tile / across % down * height;
      Plan::Steps plane{};
      int64_t rest = tile / across / down;
      for (size_t d = 2; rest > 0; rest /= dims[d++].size) {
        for (size_t k = 0; k < kOperands; ++k) plane[k] += rest % dims[d].size * dims[d].strides[k];
      }
      const Extent extent = {std::min(width, columns.size - column),
                             std::min(height, rows.size - row)};
      runner.run(extent, [&](const Strided& operand, size_t k) {
        const int64_t offset = plane[k] + row * rows.strides[k] + column * columns.strides[k];
        return Patch{element(operand, offset), operand.dtype, columns.strides[k], rows.strides[k]};
      });
    }
  });
}

void apply(const ElementwiseCall& call) {
  const int64_t count = call.out.numel();
  if (count == 0) return;
  const Kernel kernel = find_kernel(call);
  if (!call.dense) return apply_strided(call, kernel);
  // Threads part at whole cache lines, so that their vectors stay aligned.
  constexpr int64_t kShare = 64;
  parallel_for(0, (count + kShare - 1) / kShare, grain_for(kShare * call.facts.cost),
               [&](int64_t first, int64_t last) {
                 apply_dense(call, kernel, first * kShare, std::min(count, last * kShare));
               });
}

}  // namespace

const ElementwiseKernels* elementwise_kernels() {
  static constexpr ElementwiseKernels kKernels = {apply};
  return &kKernels;
}

}  // namespace andon::cpu
