#ifndef LOCKSTEP_SERVICES_OPENAI_HTTP_INBOX_H_
#define LOCKSTEP_SERVICES_OPENAI_HTTP_INBOX_H_

#include <functional>
#include <mutex>
#include <utility>

#include "boost/asio/io_context.hpp"
#include "boost/asio/post.hpp"

namespace lockstep::http {

// Gives an event loop tasks from threads that may outlive it. Thread-safe.
class Inbox {
 public:
  explicit Inbox(boost::asio::io_context& loop) : loop_(&loop) {}

  void Post(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    if (loop_ != nullptr) boost::asio::post(*loop_, std::move(task));
  }

  // Later tasks are dropped.
  void Close() {
    const std::lock_guard lock(mutex_);
    loop_ = nullptr;
  }

 private:
  std::mutex mutex_;
  boost::asio::io_context* loop_;
};

}  // namespace lockstep::http

#endif  // LOCKSTEP_SERVICES_OPENAI_HTTP_INBOX_H_
