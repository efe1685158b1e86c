#include "andon/core/storage.h"

#include <cstring>
#include <new>

#include "andon/core/allocator.h"
#include "andon/core/error.h"

namespace andon {
namespace {

// A small tensor's data shares one allocation with its header.
constexpr size_t kLargestInline = 512;
constexpr size_t kHeaderBytes = (sizeof(StorageImpl) + 15) / 16 * 16;

}  // namespace

Storage StorageImpl::allocate(size_t nbytes, Device device) {
  if (device.is_cpu()) device = kCPU;
  if (device.is_cpu() && nbytes <= kLargestInline) {
    auto* block = static_cast<char*>(::operator new(kHeaderBytes + nbytes));
    return Storage::adopt(new (block) StorageImpl(block + kHeaderBytes, nbytes, device));
  }
  Allocator& allocator = allocator_for(device);
  Storage storage =
      Storage::adopt(new (::operator new(kHeaderBytes)) StorageImpl(nullptr, nbytes, device));
  storage->data_ = allocator.allocate(nbytes);
  storage->allocator_ = &allocator;
  return storage;
}

Storage StorageImpl::borrow(void* data, size_t nbytes, Device device, std::shared_ptr<void> owner) {
  Storage storage =
      Storage::adopt(new (::operator new(kHeaderBytes)) StorageImpl(data, nbytes, device));
  storage->owner_ = std::move(owner);
  storage->resizable_ = false;
  return storage;
}

void StorageImpl::destroy(StorageImpl* storage) {
  storage->~StorageImpl();
  ::operator delete(storage);
}

StorageImpl::~StorageImpl() {
  if (allocator_ != nullptr) allocator_->deallocate(data_, nbytes_);
}

void StorageImpl::grow(size_t nbytes) {
  if (nbytes <= nbytes_) return;
  ANDON_CHECK(
      resizable_,
      "resize_: memory shared with another library cannot grow, got {} bytes for a storage of {}",
      nbytes, nbytes_);
  ANDON_CHECK_IMPLEMENTED(device_.is_cpu(), "resize_: only CPU storage can grow, got {}", device_);
  Allocator& allocator = allocator_for(device_);
  void* larger = allocator.allocate(nbytes);
  std::memcpy(larger, data_, nbytes_);
  if (allocator_ != nullptr) allocator_->deallocate(data_, nbytes_);
  data_ = larger;
  nbytes_ = nbytes;
  allocator_ = &allocator;
}

}  // namespace andon
