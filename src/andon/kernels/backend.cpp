#include "andon/kernels/backend.h"

#include <array>
#include <atomic>

#include "andon/core/error.h"

namespace andon {
namespace {

std::array<std::atomic<const Backend*>, kDeviceTypeCount> registered;

const Backend& cpu_backend() {
  static const Backend table = {
#define ANDON_KERNEL_FAMILY(Type, name) cpu::name##_kernels(),
#include "andon/generated/kernel_families.h"
#undef ANDON_KERNEL_FAMILY
  };
  return table;
}

}  // namespace

const Backend& backend(Device device) {
  if (const Backend* table = registered[static_cast<int>(device.type())].load()) return *table;
  ANDON_CHECK(device.is_cpu(), "this build of andon has no back end for device {}", device);
  return cpu_backend();
}

void register_backend(DeviceType type, const Backend* table) {
  registered[static_cast<int>(type)].store(table);
}

}  // namespace andon
