#include "andon/core/generator.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <random>

#include "andon/core/error.h"
#include "andon/core/platform/cpu.h"
#include "andon/core/thread_generator.h"

namespace andon {
namespace {

constexpr int kWords = RandomStream::kStateWords;

uint32_t temper(uint32_t word) {
  word ^= word >> 11;
  word ^= (word << 7) & 0x9d2c5680U;
  word ^= (word << 15) & 0xefc60000U;
  return word ^ (word >> 18);
}

uint32_t mix(uint32_t upper, uint32_t lower, uint32_t far) {
  const uint32_t joined = (upper & 0x80000000U) | (lower & 0x7fffffffU);
  return far ^ (joined >> 1) ^ ((0U - (lower & 1U)) & 0x9908b0dfU);
}

// The layout of PyTorch's saved CPU state, little-endian. The unused fields stay zero.
struct SavedState {
  uint64_t seed;
  int32_t left;  // One more than the words left before the next twist.
  int32_t seeded;
  uint64_t next;
  std::array<uint64_t, kWords> words;
  double unused_x;
  double spare_normal;
  double unused_rho;
  int32_t has_spare_normal;
  std::array<int32_t, 3> unused_tail;
};
static_assert(sizeof(SavedState) == 5056);

uint64_t system_seed() {
  std::random_device entropy;
  const uint64_t high = entropy();
  return (high << 32) | entropy();
}

}  // namespace

RandomStream::RandomStream(uint64_t seed) : seed_(seed), state_{static_cast<uint32_t>(seed)} {
  for (uint32_t i = 1; i < kWords; ++i) {
    state_[i] = 1812433253U * (state_[i - 1] ^ (state_[i - 1] >> 30)) + i;
  }
}

void RandomStream::twist() {
  constexpr int kShift = 397;
  uint32_t* s = state_.data();
  for (int i = 0; i < kWords - kShift; ++i) s[i] = mix(s[i], s[i + 1], s[i + kShift]);
  for (int i = kWords - kShift; i < kWords - 1; ++i)
    s[i] = mix(s[i], s[i + 1], s[i + kShift - kWords]);
  s[kWords - 1] = mix(s[kWords - 1], s[0], s[kShift - 1]);
  next_ = 0;
}

uint32_t RandomStream::next32() {
  if (next_ == kWords) twist();
  return temper(state_[next_++]);
}

uint64_t RandomStream::next64() {
  const uint64_t high = next32();
  return (high << 32) | next32();
}

void RandomStream::fill(uint32_t* words, int64_t count) {
  while (count > 0) {
    if (next_ == kWords) twist();
    const int run = static_cast<int>(std::min<int64_t>(count, kWords - next_));
    words = std::transform(state_.data() + next_, state_.data() + next_ + run, words, temper);
    next_ += run;
    count -= run;
  }
}

std::vector<uint8_t> RandomStream::save() const {
  SavedState saved{};
  saved.seed = seed_;
  saved.left = kWords - next_ + 1;
  saved.seeded = 1;
  // Only a stream that has never twisted still starts with its seed.
  saved.next = next_ == kWords && state_[0] == static_cast<uint32_t>(seed_) ? 0 : next_;
  std::copy(state_.begin(), state_.end(), saved.words.begin());
  saved.spare_normal = spare_normal.value_or(0.0);
  saved.has_spare_normal = spare_normal ? 1 : 0;
  std::vector<uint8_t> bytes(sizeof(saved));
  std::memcpy(bytes.data(), &saved, sizeof(saved));
  return bytes;
}

RandomStream RandomStream::load(ArrayRef<uint8_t> bytes) {
  SavedState saved{};
  ANDON_CHECK(bytes.size() == sizeof(saved), "set_state: a generator's state has {} bytes, got {}",
              sizeof(saved), bytes.size());
  std::memcpy(&saved, bytes.data(), sizeof(saved));
  ANDON_CHECK(saved.seeded == 1 && saved.left >= 1 && saved.left <= kWords + 1,
              "set_state: these bytes are not a generator's state (seeded is {}, left is {})",
              saved.seeded, saved.left);
  RandomStream stream(saved.seed);
  stream.next_ = kWords + 1 - saved.left;
  for (int i = 0; i < kWords; ++i) stream.state_[i] = static_cast<uint32_t>(saved.words[i]);
  if (saved.has_spare_normal != 0) stream.spare_normal = saved.spare_normal;
  return stream;
}

struct Generator::State {
  explicit State(uint64_t seed) : stream(seed) {}

  std::mutex mutex;
  RandomStream stream;
};

Generator::Generator(uint64_t seed) : state_(std::make_shared<State>(seed)) {}

void Generator::draw(FunctionRef<void(RandomStream&)> body) const {
  const std::lock_guard lock(state_->mutex);
  body(state_->stream);
}

void Generator::set_current_seed(uint64_t seed) const {
  draw([&](RandomStream& stream) { stream = RandomStream(seed); });
}

uint64_t Generator::current_seed() const {
  const std::lock_guard lock(state_->mutex);
  return state_->stream.seed();
}

uint64_t Generator::seed() const {
  const uint64_t fresh = system_seed();
  set_current_seed(fresh);
  return fresh;
}

Generator Generator::clone() const {
  Generator copy;
  draw([&](RandomStream& stream) { copy.state_->stream = stream; });
  return copy;
}

const Generator& default_generator() {
  if (const Generator* own = thread_generator()) return *own;
  static const Generator* const generator = [] {
    // Another thread may hold the lock at a fork, and it does not exist in the child.
    platform::on_fork(nullptr, nullptr, [] { new (&generator->state_->mutex) std::mutex; });
    return new Generator(system_seed());
  }();
  return *generator;
}

void manual_seed(uint64_t seed) { default_generator().set_current_seed(seed); }

}  // namespace andon
