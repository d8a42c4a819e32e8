#ifndef LOCKSTEP_OPS_COLLECTIVES_NETWORK_MESH_H_
#define LOCKSTEP_OPS_COLLECTIVES_NETWORK_MESH_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ops/collectives/network/link.h"
#include "ops/collectives/network/network.h"

namespace lockstep::ops {

// All of a network communicator but what its collectives put in a round: the
// connections, the deadline, and the news of a failure.
//
// A thread keeps the time and sends pulses, and one for each peer hears that
// peer's notes. So a rank learns of a failure while it is busy elsewhere.
class Mesh : public NetworkCommunicator {
 public:
  Mesh(int rank, int size, std::chrono::milliseconds timeout);
  ~Mesh() override;

  absl::Status Open(const std::string& address);

  int rank() const final { return rank_; }
  int size() const final { return size_; }
  std::chrono::milliseconds timeout() const final { return timeout_; }
  const std::vector<std::string>& endpoints() const final { return endpoints_; }
  absl::Status Connect(const std::vector<std::string>& endpoints) final;
  void Abort(const absl::Status& reason) final;
  absl::Status Health() const final;
  void Pulse() final {}  // The thread that keeps the time does.
  absl::Status TimeOut(std::optional<int> suspect) final;

 protected:
  // Not to be written once the group has failed, when Gloo may still read it.
  Parcel& outgoing() { return *outgoing_; }

  // Sends the first `bytes` of outgoing() to every peer. Once all have sent
  // theirs, it calls `take` with each rank's parcel, its own too, in order.
  absl::Status Round(int64_t purpose, int64_t bytes,
                     absl::FunctionRef<void(int, const Parcel&)> take);

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status Exchange(int64_t bytes);
  absl::Status ExplainBreak(int peer);
  void KeepTime(const std::stop_token& stop);
  void Hear(int peer);

  // These need `mutex_`.
  absl::Status Blame(std::optional<int> suspect);
  void Record(std::string_view reason);
  void Fail(const absl::Status& reason);
  void Interrupt();

  const int rank_;
  const int size_;
  const std::chrono::milliseconds timeout_;
  const std::unique_ptr<Parcel> outgoing_;
  std::vector<int> peers_;
  std::vector<std::unique_ptr<Link>> links_;  // By rank.
  std::vector<std::string> endpoints_;

  static constexpr int kNobody = -1;
  std::atomic<int> awaited_ = kNobody;
  std::atomic<int64_t> finished_rounds_ = 0;
  std::atomic<bool> failed_ = false;  // Publishes `failure_`.
  absl::Status failure_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  bool connected_ = false;
  bool interrupted_ = false;
  bool said_last_note_ = false;
  absl::Status overdue_;  // Set if this rank's wait ran out.
  std::vector<Clock::time_point> last_pulses_;  // By rank.
  int peers_gone_ = 0;

  // Last: they use all of the above.
  std::vector<std::jthread> hearers_;
  std::jthread timekeeper_;
};

}  // namespace lockstep::ops

#endif  // LOCKSTEP_OPS_COLLECTIVES_NETWORK_MESH_H_
