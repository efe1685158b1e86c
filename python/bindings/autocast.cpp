// The switches behind `andon.autocast`.
#include "andon/ops/autocast.h"

#include <nanobind/stl/string_view.h>

#include "bindings.h"

namespace andon::python {

ANDON_PYTHON_SECTION(autocast, m) {
  m.def("_autocast_enabled", [](std::string_view device) {
    return autocast::is_autocast_enabled(Device(device).type());
  });
  m.def("_set_autocast_enabled", [](std::string_view device, bool enabled) {
    autocast::set_autocast_enabled(Device(device).type(), enabled);
  });
  m.def("_autocast_dtype", [](std::string_view device) {
    return autocast::get_autocast_dtype(Device(device).type());
  });
  m.def("_set_autocast_dtype", [](std::string_view device, ScalarType dtype) {
    autocast::set_autocast_dtype(Device(device).type(), dtype);
  });
}

}  // namespace andon::python
