#include "andon/ops/codegen_support.h"

namespace andon::codegen {

TensorOptions options_from(const Argument* arguments) {
  const Argument& dtype = arguments[0];
  const Argument& device = arguments[2];
  const Argument& pin_memory = arguments[3];
  const Argument& requires_grad = arguments[4];
  ANDON_CHECK(!pin_memory.given || !pin_memory.boolean,
              "pin_memory=True needs an accelerator, and this build of andon has none");
  TensorOptions options;
  if (dtype.given) options = options.dtype(dtype.dtype);
  if (device.given) options = options.device(device.device);
  return options.requires_grad(requires_grad.given && requires_grad.boolean);
}

TensorOptions options_for_out(const char* op, TensorOptions options, const Tensor& out) {
  ANDON_CHECK(options.dtype_opt().value_or(out.dtype()) == out.dtype(),
              "{}: dtype must match that of out, got {} and {}", op, options.dtype(), out.dtype());
  return options.dtype(out.dtype()).device(options.device_opt().value_or(out.device()));
}

void check_out(const char* op, const Tensor& out, bool inputs_want_grad) {
  ANDON_CHECK(!GradMode::is_enabled() || !(inputs_want_grad || out.requires_grad()),
              "{}: a call with out= cannot be differentiated, but an argument requires grad; drop "
              "out= or use no_grad",
              op);
  autograd::check_writable(op, out, false);
}

void fail_no_derivative(const char* op, const char* argument) {
  ANDON_THROW(NotImplemented, "{}: there is no derivative with respect to '{}'", op, argument);
}

}  // namespace andon::codegen
