#ifndef LOCKSTEP_SERVICES_OPENAI_HTTP_EXCHANGE_H_
#define LOCKSTEP_SERVICES_OPENAI_HTTP_EXCHANGE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/match.h"

// What a server and its routes know of each other. All of it runs on the
// server's one event loop, and so must not block.
namespace lockstep::http {

// The part of a request that comes before its body.
struct Head {
  std::string method;  // HEAD is given as GET, and its answer loses the body.
  std::string path;    // Percent-decoded, without the query.
  std::string host;    // With the port, if the client gave one.
  std::string origin;
  std::string authorization;
  // Routes get one that is checked or new, and the answer repeats it.
  std::string request_id;
  bool has_body = false;
  // The connection is past the limit, and closes after the answer.
  bool surplus = false;
};

// What follows "http://" or "https://". Nothing if `url` has another scheme.
inline std::optional<std::string_view> AfterWebScheme(std::string_view url) {
  for (const char* scheme : {"http://", "https://"}) {
    if (absl::StartsWithIgnoreCase({url.data(), url.size()}, scheme)) {
      return url.substr(std::string_view(scheme).size());
    }
  }
  return std::nullopt;
}

// It counts against the server's memory for bodies while it lives.
using Body = std::shared_ptr<const std::string>;

struct Reply {
  int status = 200;
  std::string body;
  std::string_view content_type = "application/json";  // A constant.
  std::vector<std::string> headers;                    // Each as "Name: value".
};

// A server-sent event.
inline std::string Event(const std::string& data) {
  return "data: " + data + "\n\n";
}

// The answer to one request. It ends with Send(), EndEvents() or Fail(), or
// when the client leaves. No callback runs after that, nor may it be used.
class Exchange {
 public:
  using Task = std::function<void()>;

  virtual void Send(Reply reply) = 0;

  // Sends server-sent events, the first of them after a status of 200. `then`
  // runs once the socket has taken them all.
  virtual void SendEvents(std::string events, Task then) = 0;
  virtual void EndEvents(std::string events) = 0;

  // Sends the error's reply, or an event if events have been sent.
  virtual void Fail(const absl::Status& error) = 0;

  // Owns `work` until the answer has been written or the client has left.
  virtual void Keep(std::shared_ptr<void> work) = 0;

  // A function that has the event loop run `task`. Any thread may call it, even
  // after the server is gone.
  virtual Task Waker(Task task) = 0;

  // Calls `then(work())`. If `work` handles many `bytes`, it runs on another
  // thread, where it may outlive the exchange: it must own what it uses.
  template <typename Work, typename Then>
  void Compute(size_t bytes, Work work, Then then) {
    constexpr size_t kBytesOfAMillisecond = 32 << 10;
    if (bytes <= kBytesOfAMillisecond) {
      then(work());
      return;
    }
    const auto result = std::make_shared<std::optional<decltype(work())>>();
    Offload(
        bytes, [result, work = std::move(work)] { result->emplace(work()); },
        [result, then = std::move(then)] { then(std::move(**result)); });
  }

 protected:
  ~Exchange() = default;

 private:
  virtual void Offload(size_t bytes, Task work, Task then) = 0;
};

// What answers a request once its body is there.
using Action = std::function<void(Exchange&, const Body&)>;

class Routes {
 public:
  // A reply is sent without reading the body.
  virtual std::variant<Reply, Action> Route(const Head& head) = 0;

  virtual Reply ErrorReply(const absl::Status& error) const = 0;

  // For a request that could not be read to its end, before its ErrorReply().
  virtual void OnUnreadable(const absl::Status& /*error*/) {}

 protected:
  ~Routes() = default;
};

}  // namespace lockstep::http

#endif  // LOCKSTEP_SERVICES_OPENAI_HTTP_EXCHANGE_H_
