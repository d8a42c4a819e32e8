#ifndef LOCKSTEP_SERVICES_FRONT_ADMISSION_H_
#define LOCKSTEP_SERVICES_FRONT_ADMISSION_H_

#include <atomic>
#include <cstdint>
#include <utility>

#include "absl/status/statusor.h"

namespace lockstep {

// Counts open requests against a limit. Thread-safe. It must outlive its
// tickets.
class Admission {
 public:
  // Its requests count as open while it lives.
  class Ticket {
   public:
    Ticket(Ticket&& other) noexcept
        : open_(other.open_), requests_(std::exchange(other.requests_, 0)) {}
    ~Ticket() { open_ -= requests_; }

   private:
    friend class Admission;

    Ticket(std::atomic<int64_t>& open, int64_t requests)
        : open_(open), requests_(requests) {}

    std::atomic<int64_t>& open_;
    int64_t requests_;
  };

  explicit Admission(int limit) : limit_(limit) {}

  // ResourceExhausted past the limit, and Unavailable after Close().
  absl::StatusOr<Ticket> Admit(int64_t requests);

  // Refuses all new requests, so that open() can only fall.
  void Close() { closed_ = true; }
  absl::Status CheckNotClosed() const;
  int64_t open() const { return open_; }

 private:
  const int limit_;
  std::atomic<int64_t> open_ = 0;
  std::atomic<bool> closed_ = false;
};

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_FRONT_ADMISSION_H_
