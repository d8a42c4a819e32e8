#include "services/openai/http/connection.h"

#include <utility>
#include <variant>

#include "absl/strings/str_cat.h"
#include "boost/beast/http/status.hpp"
#include "core/status_macros.h"
#include "services/text/request_id.h"

namespace lockstep::http {
namespace {

// Of requests that are sent before their turn. Past it they are dropped, and
// the connection closes after the answer, which tells the client to retry.
constexpr size_t kMaxPipelinedBytes = 64 << 10;
// Smaller pieces of output are joined, to leave in one packet.
constexpr size_t kMaxJoinedBytes = 64 << 10;
constexpr std::chrono::milliseconds kStopTimeout(200);

}  // namespace

Connection::Connection(Socket socket, bool surplus, ConnectionContext& context)
    : context_(context),
      surplus_(surplus),
      timer_(socket.get_executor(), Clock::time_point::max()),
      channel_(std::move(socket), context.tls.get()),
      keep_alive_(!surplus),
      reader_(context.body_memory) {}

void Connection::Start() {
  roster().insert(this);
  SetTimeout(context_.limits.header_timeout);
  Read();
}

void Connection::Stop() {
  keep_alive_ = false;
  if (in_exchange() || phase_ == Phase::kBody) {
    Fail(absl::UnavailableError("the server is stopping"));
  }
  if (phase_ != Phase::kFlushing) {
    Close();
    return;
  }
  SetTimeout(kStopTimeout);
  stopping_ = true;
}

void Connection::Send(Reply reply) {
  if (!reader_->is_complete()) keep_alive_ = false;
  std::string headers =
      absl::StrFormat("Content-Type: %s\r\nContent-Length: %d\r\n",
                      reply.content_type, reply.body.size());
  for (const std::string& header : reply.headers) headers += header + "\r\n";
  QueueHead(reply.status, headers);
  if (!reader_->wants_head_only()) Queue(std::move(reply.body));
  EndExchange();
}

void Connection::SendEvents(std::string events, Task then) {
  QueueEvents(std::move(events));
  if (output_.empty()) {
    Waker(std::move(then))();
  } else {
    on_written_ = std::move(then);
    Write();
  }
}

void Connection::EndEvents(std::string events) {
  QueueEvents(std::move(events));
  if (reader_->is_http_1_1()) Queue("0\r\n\r\n");
  EndExchange();
}

void Connection::Fail(const absl::Status& error) {
  Reply reply = context_.routes.ErrorReply(error);
  if (phase_ == Phase::kStreaming) {
    EndEvents(Event(reply.body));
    return;
  }
  if (!in_exchange()) {
    context_.routes.OnUnreadable(error);
    keep_alive_ = false;
    if (absl::IsOutOfRange(error)) reply.status = 431;
  }
  Send(std::move(reply));
}

Exchange::Task Connection::Waker(Task task) {
  return [inbox = context_.inbox, open = std::weak_ptr(open_exchange_),
          task = std::move(task)] {
    inbox->Post([open, task] {
      if (!open.expired()) task();
    });
  };
}

void Connection::Offload(size_t bytes, Task work, Task then) {
  context_.lanes.Post(
      bytes, [open = std::weak_ptr(open_exchange_), work = std::move(work),
              wake = Waker(std::move(then))] {
        if (open.expired()) return;
        work();
        wake();
      });
}

void Connection::Read() {
  channel_.ReadSome(read_buffer_,
                    [self = shared_from_this()](boost::system::error_code error,
                                                size_t bytes) {
                      if (error || self->phase_ == Phase::kClosed) {
                        self->Close();
                        return;
                      }
                      self->OnRead({self->read_buffer_.data(), bytes});
                      self->Read();
                    });
}

void Connection::OnRead(std::string_view bytes) {
  heard_ = true;
  if (phase_ <= Phase::kBody) {
    input_ += bytes;
    if (const absl::Status parsed = Parse(); !parsed.ok()) Fail(parsed);
    return;
  }
  if (input_.size() + bytes.size() > kMaxPipelinedBytes) keep_alive_ = false;
  if (keep_alive_) input_ += bytes;
}

absl::Status Connection::Parse() {
  if (phase_ == Phase::kIdle) {
    if (input_.find_first_not_of("\r\n") == std::string::npos) {
      input_.clear();
      return absl::OkStatus();
    }
    phase_ = Phase::kHead;
    SetTimeout(context_.limits.header_timeout);
  }
  if (phase_ == Phase::kHead) {
    ASSIGN_OR_RETURN(const bool has_head, reader_->ReadHead(input_));
    if (has_head) RETURN_IF_ERROR(OnHead());
  }
  if (phase_ != Phase::kBody) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool has_body, reader_->ReadBody(input_));
  if (!has_body) return absl::OkStatus();
  phase_ = Phase::kWorking;
  ClearTimeout();
  open_exchange_ = std::make_shared<Exchange*>(this);
  std::exchange(action_, nullptr)(*this, reader_->TakeBody());
  return absl::OkStatus();
}

absl::Status Connection::OnHead() {
  keep_alive_ = keep_alive_ && reader_->wants_keep_alive();
  Head head = reader_->TakeHead();
  head.surplus = surplus_;
  head.has_body = !reader_->is_complete();
  head.request_id = request_id_ = ChooseRequestId(head.request_id);
  std::variant<Reply, Action> route = context_.routes.Route(head);
  if (auto* reply = std::get_if<Reply>(&route)) {
    Send(std::move(*reply));
    return absl::OkStatus();
  }
  RETURN_IF_ERROR(reader_->CheckContentLength());
  action_ = std::get<Action>(std::move(route));
  phase_ = Phase::kBody;
  // For all of it, or a body that trickles in could hold its memory for ever.
  SetTimeout(context_.limits.idle_timeout);
  if (reader_->expects_continue()) {
    Queue("HTTP/1.1 100 Continue\r\n\r\n");
    Write();
  }
  return absl::OkStatus();
}

void Connection::QueueHead(int status, std::string_view headers) {
  namespace beast = boost::beast::http;
  const std::string_view reason =
      beast::obsolete_reason(static_cast<beast::status>(status));
  std::string head =
      absl::StrFormat("HTTP/1.1 %d %s\r\n%s", status, reason, headers);
  if (!request_id_.empty()) {
    absl::StrAppend(&head, kRequestIdHeader, ": ",
                    std::exchange(request_id_, {}), "\r\n");
  }
  Queue(head + (keep_alive_ ? "\r\n" : "Connection: close\r\n\r\n"));
}

// HTTP/1.0, which nginx speaks upstream by default, has no chunks: there the
// end of the connection ends the stream.
void Connection::QueueEvents(std::string events) {
  const bool chunked = reader_->is_http_1_1();
  if (std::exchange(phase_, Phase::kStreaming) != Phase::kStreaming) {
    QueueHead(200,
              absl::StrCat("Content-Type: text/event-stream\r\n"
                           "Cache-Control: no-cache\r\n"
                           "X-Accel-Buffering: no\r\n",
                           chunked ? "Transfer-Encoding: chunked\r\n" : ""));
  }
  if (events.empty()) return;
  if (chunked) Queue(absl::StrFormat("%x\r\n", events.size()));
  Queue(std::move(events));
  if (chunked) Queue("\r\n");
}

void Connection::Queue(std::string bytes) {
  const size_t in_use = writing_ ? 1 : 0;
  if (output_.size() > in_use &&
      output_.back().size() + bytes.size() <= kMaxJoinedBytes) {
    output_.back() += bytes;
  } else if (!bytes.empty()) {
    output_.push_back(std::move(bytes));
  }
}

void Connection::EndExchange() {
  phase_ = Phase::kFlushing;
  open_exchange_.reset();
  on_written_ = nullptr;
  // This frees a body that was not read to its end.
  reader_.emplace(context_.body_memory);
  if (output_.empty()) output_.emplace_back();
  Write();
}

void Connection::Write() {
  if (std::exchange(writing_, true)) return;
  SetTimeout(context_.limits.idle_timeout);
  channel_.WriteSome(std::string_view(output_.front()).substr(written_),
                     [self = shared_from_this()](
                         boost::system::error_code error, size_t bytes) {
                       if (error || self->phase_ == Phase::kClosed) {
                         self->Close();
                       } else {
                         self->OnWritten(bytes);
                       }
                     });
}

void Connection::OnWritten(size_t bytes) {
  writing_ = false;
  written_ += bytes;
  if (written_ == output_.front().size()) {
    output_.pop_front();
    written_ = 0;
  }
  if (!output_.empty()) {
    Write();
  } else if (phase_ == Phase::kFlushing) {
    OnAnswered();
  } else if (in_exchange()) {
    ClearTimeout();
    if (on_written_) std::exchange(on_written_, nullptr)();
  }
}

void Connection::OnAnswered() {
  work_.reset();
  if (stopping_) {
    Close();
  } else if (keep_alive_) {
    phase_ = Phase::kIdle;
    SetTimeout(context_.limits.idle_timeout);
    OnRead({});
  } else {
    // To close with input unread would reset the connection, and a client that
    // is still sending would lose the answer.
    phase_ = Phase::kLingering;
    channel_.StopWriting();
    SetTimeout(context_.limits.header_timeout);
  }
}

void Connection::SetTimeout(Clock::duration timeout) {
  if (stopping_) return;
  deadline_ = Clock::now() + timeout;
  if (deadline_ < timer_.expiry()) ArmTimer();
}

void Connection::ArmTimer() {
  timer_.expires_at(deadline_);
  timer_.async_wait(
      [self = shared_from_this()](boost::system::error_code error) {
        if (error || self->phase_ == Phase::kClosed) return;
        const bool passed = self->deadline_ <= Clock::now();
        if (passed) self->ClearTimeout();
        self->ArmTimer();
        if (passed) self->OnTimeout();
      });
}

void Connection::OnTimeout() {
  if (phase_ == Phase::kHead && heard_) {
    Fail(absl::DeadlineExceededError(
        "the request's headers did not come in time (--header-timeout)"));
  } else if (phase_ == Phase::kBody) {
    Fail(absl::DeadlineExceededError(
        "the request's body did not come in time (--idle-timeout)"));
  } else {
    Close();
  }
}

void Connection::Close() {
  phase_ = Phase::kClosed;
  roster().erase(this);
  open_exchange_.reset();
  on_written_ = nullptr;
  work_.reset();
  timer_.cancel();
  channel_.Close();
}

}  // namespace lockstep::http
