#include "andon/kernels/norm.h"

#include <algorithm>
#include <array>

#include "andon/generated/norm_impl.h"
#include "andon/ops/lines.h"
#include "andon/ops/operators.h"

namespace andon {
namespace {

using Triple = std::tuple<Tensor, Tensor, Tensor>;
using Wanted = std::array<bool, 3>;

/// A checked parameter or statistic, as the kernels want it. Halves may come with float32 ones.
Tensor parameter(const char* op, const char* name, const Tensor& values, IntArrayRef sizes,
                 const Tensor& input) {
  if (!values.defined()) return values;
  const ScalarType dtype = compute_dtype(input.dtype());
  ANDON_CHECK(values.sizes() == sizes, "{}: {} must have shape {} for an input of shape {}, got {}",
              op, name, sizes, input.sizes(), values.sizes());
  if (values.dtype() != dtype) check_same_dtype(op, name, values, input);
  return contiguous_in(values, dtype);
}

void check_gradient(const char* op, const Tensor& grad, const Tensor& input) {
  ANDON_CHECK(grad.sizes() == input.sizes(),
              "{}: the gradient must have the input's shape {}, got {}", op, input.sizes(),
              grad.sizes());
}

/// The gradients of the input, the weight and the bias, where wanted.
struct Gradients {
  /// `x` is the input as the kernel reads it.
  Gradients(const char* op, const Tensor& x, IntArrayRef parameter_sizes, Wanted wanted) {
    if (wanted[0]) input = allocate_like(x);
    const auto make = [&] {
      return x.numel() > 0 ? allocate(op, parameter_sizes, x.dtype(), x.device())
                           : x.new_zeros(parameter_sizes);
    };
    if (wanted[1]) weight = make();
    if (wanted[2]) bias = make();
  }
  Gradients() = default;

  NormGradients pointers() const {
    return {data_or_null(input), data_or_null(weight), data_or_null(bias)};
  }
  Triple in_dtypes_of(const Tensor& original_input, const Tensor& original_weight) const {
    const ScalarType dtype = (original_weight.defined() ? original_weight : original_input).dtype();
    return {in_dtype(input, original_input.dtype()), in_dtype(weight, dtype),
            in_dtype(bias, dtype)};
  }

  Tensor input;
  Tensor weight;
  Tensor bias;
};

/// The backward pass made of ops. Every tensor broadcasts against `x`, as `parameter_sizes` does.
/// The statistics were taken over `dims`, or are constants if that is empty.
Gradients recorded_gradients(const Tensor& grad, const Tensor& x, const Tensor& weight,
                             const Tensor& mean, Tensor rstd, IntArrayRef dims,
                             IntArrayRef parameter_sizes, Wanted wanted) {
  const auto average = [&](const Tensor& values) { return values.mean(dims, /*keepdim=*/true); };
  const Tensor deviation = x - (dims.empty() ? mean : average(x));
  if (!dims.empty()) {
    // This has the saved value, whatever eps was, but depends on `x` in the graph.
    const Tensor variance = average(deviation.square());
    rstd = (variance - variance.detach() + rstd.detach().pow(-2)).rsqrt();
  }
  const Tensor normalized = deviation * rstd;
  Gradients out;
  if (wanted[0]) {
    const Tensor g = weight.defined() ? grad * weight : grad;
    out.input = (dims.empty() ? g : g - average(g) - normalized * average(g * normalized)) * rstd;
  }
  if (wanted[1]) out.weight = (grad * normalized).sum_to_size(parameter_sizes);
  if (wanted[2]) out.bias = grad.sum_to_size(parameter_sizes);
  return out;
}

/// A batch norm's input as the kernels read it. A channels-last one keeps its layout.
class Channels {
 public:
  explicit Channels(const Tensor& input) : dtype_(compute_dtype(input.dtype())) {
    ANDON_CHECK_INDEX(input.dim() >= 2,
                      "batch_norm: the input needs dims for batch and channels, got shape {}",
                      input.sizes());
    check_floating("batch_norm", input);
    lines = lines_along(input, 1);
    lines.dtype = dtype_;
    const MemoryFormat last =
        input.dim() == 4 ? MemoryFormat::ChannelsLast : MemoryFormat::ChannelsLast3d;
    if (!input.is_contiguous() && (input.dim() == 4 || input.dim() == 5) &&
        input.is_contiguous(last)) {
      format_ = last;
      lines = {dtype_, lines.count(), lines.length, 1};
    }
  }

  Tensor arrange(const Tensor& values) const {
    return format_ == MemoryFormat::Contiguous ? contiguous_in(values, dtype_)
                                               : in_dtype(values, dtype_).contiguous(format_);
  }

  Lines lines{};

 private:
  ScalarType dtype_;
  MemoryFormat format_ = MemoryFormat::Contiguous;
};

void check_running_stats(const Tensor& mean, const Tensor& variance, bool training) {
  ANDON_CHECK(training || (mean.defined() && variance.defined()),
              "batch_norm: running_mean and running_var are needed when not training");
  ANDON_CHECK_VALUE(mean.defined() == variance.defined(),
                    "batch_norm: running_mean and running_var must be given together, got only {}",
                    mean.defined() ? "running_mean" : "running_var");
}

/// A layer norm's input as a row per sample.
struct Samples {
  Samples(const Tensor& input, IntArrayRef shape) : statistic_sizes(input.sizes()) {
    const size_t count = shape.size();
    const size_t leading = input.sizes().size() - count;
    ANDON_CHECK(count > 0 && count <= input.sizes().size() && input.sizes().slice(leading) == shape,
                "layer_norm: normalized_shape must be one or more last sizes of the input's shape "
                "{}, got {}",
                input.sizes(), shape);
    check_floating("layer_norm", input);
    x = contiguous_in(input, compute_dtype(input.dtype()));
    lines = {x.dtype(), 1, 1, 1};
    for (size_t d = 0; d < statistic_sizes.size(); ++d)
      (d < leading ? lines.outer : lines.length) *= statistic_sizes[d];
    std::fill(statistic_sizes.begin() + leading, statistic_sizes.end(), 1);
  }

  Shape statistic_sizes;
  Tensor x;
  Lines lines{};
};

}  // namespace

Tensor batch_norm_impl(const Tensor& input, const Tensor& weight, const Tensor& bias,
                       const Tensor& running_mean, const Tensor& running_var, bool training,
                       double momentum, double eps, bool /*cudnn_enabled*/) {
  return std::get<0>(
      native_batch_norm(input, weight, bias, running_mean, running_var, training, momentum, eps));
}

Triple native_batch_norm_impl(const Tensor& input, const Tensor& weight, const Tensor& bias,
                              const Tensor& running_mean, const Tensor& running_var, bool training,
                              double momentum, double eps) {
  const char* op = "batch_norm";
  const Channels channels(input);
  const int64_t count = channels.lines.length;
  check_running_stats(running_mean, running_var, training);
  const Tensor scales = parameter(op, "weight", weight, count, input);
  const Tensor shifts = parameter(op, "bias", bias, count, input);
  const Tensor means = parameter(op, "running_mean", running_mean, count, input);
  const Tensor variances = parameter(op, "running_var", running_var, count, input);
  const bool updates = training && means.defined();
  if (updates) {
    for (const Tensor& written : {running_mean, running_var}) {
      check_no_self_overlap(op, written);
      check_no_overlap(op, written, input);
    }
  }

  const Tensor x = channels.arrange(input);
  const Tensor out = allocate_like(x);
  const auto statistic = [&] {
    return x.numel() > 0 ? allocate(op, count, x.dtype(), x.device()) : x.new_zeros(count);
  };
  const Tensor mean = statistic();
  const Tensor rstd = statistic();
  if (x.numel() > 0) {
    backend(x).norm->batch_norm(
        {channels.lines, x.data_ptr(), data_or_null(scales), mean.data_ptr(), rstd.data_ptr()},
        out.data_ptr(), data_or_null(shifts), eps, training,
        {data_or_null(means), data_or_null(variances), momentum});
  }
  // Through `data`: the update must not count as a change to what an earlier call has saved.
  if (updates && !means.is_same(running_mean)) running_mean.data().copy_(means);
  if (updates && !variances.is_same(running_var)) running_var.data().copy_(variances);
  if (!training) return {in_dtype(out, input.dtype()), x.new_empty({0}), x.new_empty({0})};
  return {in_dtype(out, input.dtype()), mean, rstd};
}

Triple native_batch_norm_backward_impl(const Tensor& grad_out, const Tensor& input,
                                       const Tensor& weight, const Tensor& running_mean,
                                       const Tensor& running_var, const Tensor& save_mean,
                                       const Tensor& save_invstd, bool train, double eps,
                                       Wanted output_mask) {
  const char* op = "native_batch_norm_backward";
  const Channels channels(input);
  const int64_t count = channels.lines.length;
  check_gradient(op, grad_out, input);
  const Tensor scales = parameter(op, "weight", weight, count, input);
  const Tensor mean = parameter(op, "the mean", train ? save_mean : running_mean, count, input);
  const Tensor spread =
      parameter(op, "the deviation", train ? save_invstd : running_var, count, input);
  ANDON_CHECK(mean.defined() && spread.defined(), "{}: {} are needed", op,
              train ? "save_mean and save_invstd" : "running_mean and running_var");
  const Tensor rstd = train ? spread : (spread + eps).rsqrt_();
  const Tensor x = channels.arrange(input);
  const Tensor grad = channels.arrange(grad_out);

  if (is_recorded(grad_out, input, weight)) {
    Shape sizes(x.sizes().size() - 1, 1);
    sizes[0] = count;
    Shape dims;
    for (int64_t d = 0; train && d < x.dim(); ++d) {
      if (d != 1) dims.push_back(d);
    }
    const auto as = [](const Tensor& values, IntArrayRef shape) {
      return values.defined() ? values.reshape(shape) : values;
    };
    Gradients out = recorded_gradients(grad, x, as(scales, sizes), as(mean, sizes), as(rstd, sizes),
                                       dims, sizes, output_mask);
    out.weight = as(out.weight, count);
    out.bias = as(out.bias, count);
    return out.in_dtypes_of(input, weight);
  }
  const Gradients out(op, x, count, output_mask);
  if (x.numel() > 0) {
    backend(x).norm->batch_norm_backward(
        {channels.lines, x.data_ptr(), data_or_null(scales), mean.data_ptr(), rstd.data_ptr()},
        out.pointers(), grad.data_ptr(), train);
  }
  return out.in_dtypes_of(input, weight);
}

Tensor layer_norm_impl(const Tensor& input, IntArrayRef normalized_shape, const Tensor& weight,
                       const Tensor& bias, double eps, bool /*cudnn_enable*/) {
  return std::get<0>(native_layer_norm(input, normalized_shape, weight, bias, eps));
}

Triple native_layer_norm_impl(const Tensor& input, IntArrayRef normalized_shape,
                              const Tensor& weight, const Tensor& bias, double eps) {
  const char* op = "layer_norm";
  const Samples samples(input, normalized_shape);
  const Tensor scales = parameter(op, "weight", weight, normalized_shape, input);
  const Tensor shifts = parameter(op, "bias", bias, normalized_shape, input);
  const Tensor& x = samples.x;
  const Tensor out = allocate(op, x.sizes(), x.dtype(), x.device());
  const Tensor mean = allocate(op, samples.statistic_sizes, x.dtype(), x.device());
  const Tensor rstd = allocate_like(mean);
  backend(x).norm->layer_norm(
      {samples.lines, x.data_ptr(), data_or_null(scales), mean.data_ptr(), rstd.data_ptr()},
      out.data_ptr(), data_or_null(shifts), eps);
  return {in_dtype(out, input.dtype()), mean, rstd};
}

Triple native_layer_norm_backward_impl(const Tensor& grad_out, const Tensor& input,
                                       IntArrayRef normalized_shape, const Tensor& mean,
                                       const Tensor& rstd, const Tensor& weight, const Tensor& bias,
                                       Wanted output_mask) {
  const char* op = "native_layer_norm_backward";
  const Samples samples(input, normalized_shape);
  check_gradient(op, grad_out, input);
  const Tensor scales = parameter(op, "weight", weight, normalized_shape, input);
  const Tensor means = parameter(op, "mean", mean, samples.statistic_sizes, input);
  const Tensor rstds = parameter(op, "rstd", rstd, samples.statistic_sizes, input);
  ANDON_CHECK(means.defined() && rstds.defined(), "{}: mean and rstd are needed", op);
  const Tensor& x = samples.x;
  const Tensor grad = contiguous_in(grad_out, x.dtype());
  const Tensor& either_parameter = weight.defined() ? weight : bias;

  if (is_recorded(grad_out, input, weight)) {
    Shape dims;
    for (int64_t d = -static_cast<int64_t>(normalized_shape.size()); d < 0; ++d) dims.push_back(d);
    return recorded_gradients(grad, x, scales, means, rstds, dims, normalized_shape, output_mask)
        .in_dtypes_of(input, either_parameter);
  }
  const Gradients out(op, x, normalized_shape, output_mask);
  if (x.numel() > 0) {
    backend(x).norm->layer_norm_backward(
        {samples.lines, x.data_ptr(), data_or_null(scales), means.data_ptr(), rstds.data_ptr()},
        out.pointers(), grad.data_ptr());
  }
  return out.in_dtypes_of(input, either_parameter);
}

}  // namespace andon
