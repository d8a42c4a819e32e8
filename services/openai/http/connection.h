#ifndef LOCKSTEP_SERVICES_OPENAI_HTTP_CONNECTION_H_
#define LOCKSTEP_SERVICES_OPENAI_HTTP_CONNECTION_H_

#include <array>
#include <chrono>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>

#include "boost/asio/steady_timer.hpp"
#include "services/front/front_options.h"
#include "services/openai/http/channel.h"
#include "services/openai/http/exchange.h"
#include "services/openai/http/inbox.h"
#include "services/openai/http/request_reader.h"
#include "services/openai/http/task_lanes.h"

namespace lockstep::http {

class Connection;

// What the connections of a server share.
struct ConnectionContext {
  Routes& routes;
  const ServerLimits limits;
  const std::unique_ptr<TlsContext> tls;
  const std::shared_ptr<Inbox> inbox;
  BodyMemory& body_memory;
  std::unordered_set<Connection*> admitted;
  std::unordered_set<Connection*> surplus;
  TaskLanes lanes;  // Last, since its tasks use the rest.
};

// Answers one client's requests in turn, on the event loop. A read is always
// open: it owns the connection, and sees at once when the client leaves.
class Connection final : public Exchange,
                         public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, bool surplus, ConnectionContext& context);

  void Start();
  // Fails the open request, and closes within a moment.
  void Stop();

  void Send(Reply reply) override;
  void SendEvents(std::string events, Task then) override;
  void EndEvents(std::string events) override;
  void Fail(const absl::Status& error) override;
  void Keep(std::shared_ptr<void> work) override { work_ = std::move(work); }
  Task Waker(Task task) override;

 private:
  using Clock = std::chrono::steady_clock;

  enum class Phase {
    kIdle,  // Between requests.
    kHead,
    kBody,
    kWorking,    // The route has the exchange, and has sent nothing.
    kStreaming,  // It has sent events.
    kFlushing,   // The exchange has ended, and its last bytes are going out.
    kLingering,  // The last answer is out, and input is dropped.
    kClosed,
  };

  void Offload(size_t bytes, Task work, Task then) override;

  void Read();
  void OnRead(std::string_view bytes);
  absl::Status Parse();
  absl::Status OnHead();

  void QueueHead(int status, std::string_view headers);
  void QueueEvents(std::string events);
  void Queue(std::string bytes);
  void EndExchange();
  void Write();
  void OnWritten(size_t bytes);
  void OnAnswered();

  void SetTimeout(Clock::duration timeout);
  void ClearTimeout() { deadline_ = Clock::time_point::max(); }
  void ArmTimer();
  void OnTimeout();
  void Close();

  bool in_exchange() const {
    return phase_ == Phase::kWorking || phase_ == Phase::kStreaming;
  }
  std::unordered_set<Connection*>& roster() {
    return surplus_ ? context_.surplus : context_.admitted;
  }

  ConnectionContext& context_;
  const bool surplus_;
  // A stream moves its deadline with every write, so the timer follows lazily.
  boost::asio::steady_timer timer_;
  Clock::time_point deadline_ = Clock::time_point::max();
  Channel channel_;
  Phase phase_ = Phase::kHead;
  bool heard_ = false;  // Whether the client has sent anything.
  bool keep_alive_ = true;
  bool stopping_ = false;

  std::array<char, 8 << 10> read_buffer_;
  std::string input_;  // Read and not yet parsed.
  std::optional<RequestReader> reader_;
  Action action_;
  std::string request_id_;  // Empty until a request's head is there.

  std::shared_ptr<Exchange*> open_exchange_;  // Callbacks hold it weakly.
  std::shared_ptr<void> work_;

  std::deque<std::string> output_;
  size_t written_ = 0;  // Of the first of `output_`.
  bool writing_ = false;
  Task on_written_;
};

}  // namespace lockstep::http

#endif  // LOCKSTEP_SERVICES_OPENAI_HTTP_CONNECTION_H_
