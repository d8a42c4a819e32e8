#include "worker/rpc/session_call.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <list>
#include <thread>
#include <utility>

#include "core/status_macros.h"
#include "worker/rpc/bulk.h"

namespace lockstep {
namespace {

// The calling thread reads, and a second one writes, so a step costs the
// engine's thread at most one wake-up, and no system call on a socket.
class SessionCall {
 public:
  SessionCall(RouterStream& stream, const Engine& engine, PacedSession& session,
              const std::atomic<bool>& draining, bool keeps_reporting)
      : stream_(stream),
        engine_(engine),
        session_(session),
        draining_(draining),
        keeps_reporting_(keeps_reporting) {}

  absl::Status Run() {
    wire::SessionResponse ready;
    *ready.mutable_info() = ToWire(engine_.info());
    *ready.mutable_report() = MakeReport();
    if (!stream_.Write(ready)) return absl::CancelledError();

    const std::jthread writer([this] { WriteSteps(); });
    absl::Status status = ReadCommands();
    session_.Close();
    return status;
  }

 private:
  using Row = std::list<PacedSession::Submissions::value_type>;

  absl::Status ReadCommands() {
    for (wire::SessionRequest message; stream_.Read(&message);) {
      for (const wire::Command& command : message.commands()) {
        RETURN_IF_ERROR(Apply(command));
      }
      if (!message.continues()) RETURN_IF_ERROR(SubmitRow());
    }
    return absl::OkStatus();
  }

  absl::Status Apply(const wire::Command& command) {
    const PacedSession::Tag tag{command.request(), command.attempt()};
    if (command.has_submit()) {
      row_.emplace_back(tag, FromWire(command.submit()));
      return absl::OkStatus();
    }
    if (!command.has_cancel()) {
      return Invalid("request %d: the command has no action", tag.first);
    }
    // Checking a request takes time, which one that is cancelled is spared.
    const auto in_row = std::ranges::find(row_, tag, &Row::value_type::first);
    if (in_row != row_.end()) row_.erase(in_row);
    session_.Cancel(tag);
    return absl::OkStatus();
  }

  absl::Status SubmitRow() {
    Row row = std::exchange(row_, {});
    return session_.SubmitAll({std::make_move_iterator(row.begin()),
                               std::make_move_iterator(row.end())});
  }

  wire::Report MakeReport() {
    next_report_ = std::chrono::steady_clock::now() + kReportInterval;
    wire::Report report = ToWire(engine_.load());
    report.set_draining(draining_);
    return report;
  }

  std::chrono::milliseconds UntilReport() const {
    if (!keeps_reporting_) return std::chrono::hours(1);
    return std::chrono::ceil<std::chrono::milliseconds>(
        next_report_ - std::chrono::steady_clock::now());
  }

  void WriteSteps() {
    // Closing the session ends the wait.
    while (const auto step = session_.Take(UntilReport())) {
      // A report that goes early, with tokens, saves a message of its own.
      if (UntilReport().count() <= 0 ||
          (!step->empty() && UntilReport() < kReportInterval / 2)) {
        *batch_.mutable_report() = MakeReport();
      }
      for (const auto& entry : *step) {
        CutBulk(entry.second, [&](wire::Bulk bulk) {
          wire::Output piece;
          piece.set_partial(true);
          *piece.mutable_bulk() = std::move(bulk);
          Add(entry.first, std::move(piece));
        });
        Add(entry.first, ToWire(entry.second));
      }
      Flush();
    }
  }

  void Add(const PacedSession::Tag& tag, wire::Output output) {
    output.set_request(tag.first);
    output.set_attempt(tag.second);
    batch_bytes_ += output.ByteSizeLong();
    *batch_.add_outputs() = std::move(output);
    if (batch_bytes_ >= kBatchBytes) Flush();
  }

  // A failed write has ended the call, which the reader sees too.
  void Flush() {
    if (batch_.outputs_size() > 0 || batch_.has_report()) stream_.Write(batch_);
    batch_.Clear();
    batch_bytes_ = 0;
  }

  RouterStream& stream_;
  const Engine& engine_;
  PacedSession& session_;
  const std::atomic<bool>& draining_;
  const bool keeps_reporting_;
  std::chrono::steady_clock::time_point next_report_;
  Row row_;                      // The reader's: submits not yet passed on.
  wire::SessionResponse batch_;  // The writer's: outputs not yet written.
  size_t batch_bytes_ = 0;
};

}  // namespace

absl::Status ServeSessionCall(RouterStream& stream, const Engine& engine,
                              PacedSession& session,
                              const std::atomic<bool>& draining,
                              bool keeps_reporting) {
  return SessionCall(stream, engine, session, draining, keeps_reporting).Run();
}

}  // namespace lockstep
