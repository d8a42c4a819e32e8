#ifndef LOCKSTEP_SERVICES_TEXT_JINJA_CONTEXT_H_
#define LOCKSTEP_SERVICES_TEXT_JINJA_CONTEXT_H_

#include <cstddef>
#include <memory_resource>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "services/text/jinja/bounds.h"

namespace lockstep::jinja {

// Text under construction. It counts against its context's memory.
using Text = std::pmr::string;

// The memory and the allowance of one render. Values live until the render
// ends, so they are plain views: they copy freely, and may nest deeply or form
// cycles without a destructor that recurses or a leak.
class Context final : public std::pmr::memory_resource {
 public:
  // Holds one level of kMaxRenderDepth. All that recurses takes one.
  class Nested {
   public:
    explicit Nested(Context& context);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested() { --context_.depth_; }

   private:
    Context& context_;
  };

  void Step(size_t count = 1);
  // Accounts for reading `text`, and returns it.
  std::string_view Scan(std::string_view text) {
    Step(text.size() / kBytesPerStep);
    return text;
  }

  // The object is never destroyed, so it may own memory of this context only.
  template <typename T, typename... Args>
  T& New(Args&&... args) {
    return *new (allocate(sizeof(T), alignof(T)))
        T(std::forward<Args>(args)...);
  }
  Text& NewText(std::string_view text = "") { return New<Text>(text, this); }

  // Appends in place where `left` came from here and has room after it, so that
  // a loop of `ns.text = ns.text + piece` takes linear time and memory.
  template <typename T>
  std::span<const T> Concat(std::span<const T> left, std::span<const T> right) {
    return {static_cast<const T*>(
                ConcatBytes(std::as_bytes(left), std::as_bytes(right))),
            left.size() + right.size()};
  }
  std::string_view Concat(std::string_view left, std::string_view right) {
    const std::span<const char> joined = Concat<char>(left, right);
    return {joined.data(), joined.size()};
  }

  // The source line that an error is reported at.
  int line() const { return line_; }
  void set_line(int line) { line_ = line; }

 private:
  const void* ConcatBytes(std::span<const std::byte> left,
                          std::span<const std::byte> right);

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* /*block*/, size_t /*bytes*/,
                     size_t /*alignment*/) override {}
  bool do_is_equal(const memory_resource& other) const noexcept override {
    return this == &other;
  }

  std::pmr::monotonic_buffer_resource arena_;
  // The unused room of each concatenation, by the address where it starts.
  std::unordered_map<const std::byte*, std::span<std::byte>> spare_;
  size_t bytes_ = 0;
  size_t steps_ = 0;
  int depth_ = 0;
  int line_ = 0;
};

}  // namespace lockstep::jinja

#endif  // LOCKSTEP_SERVICES_TEXT_JINJA_CONTEXT_H_
