#include "worker/switchboard.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "core/logging.h"

namespace lockstep {
namespace {

void LogArrival(const EngineRequest& request) {
  if (request.log_id.empty()) return;
  LogLine(LogLevel::kDebug,
          absl::StrFormat("%s with %d prompt tokens and %d to replay",
                          request.moved ? "moved here" : "queued",
                          request.prompt.size(), request.generated.size()),
          request.log_id);
}

void LogLastOutput(const EngineOutput& output, const std::string& log_id) {
  if (log_id.empty()) return;
  if (!output.status.ok()) {
    LogLine(LogLevel::kInfo, "failed: " + output.status.ToString(), log_id);
    return;
  }
  LogLine(
      LogLevel::kDebug,
      absl::StrFormat("finished at a length of %d tokens", output.position + 1),
      log_id);
}

}  // namespace

// The engine's side of a session. It may outlive the session.
struct Switchboard::Client {
  std::mutex mutex;         // Held while the callback runs.
  OutputCallback callback;  // Empty once the session has ended.

  // Only the engine's thread uses these.
  absl::flat_hash_map<RequestId, RequestId> engine_ids;
  std::vector<EngineOutput> undelivered;
};

class Switchboard::Session final : public EngineSession {
 public:
  Session(Switchboard& board, OutputCallback on_outputs) : board_(board) {
    client_->callback = std::move(on_outputs);
  }

  ~Session() override {
    {
      const std::scoped_lock lock(client_->mutex);
      client_->callback = nullptr;
    }
    board_.Post({Message::Kind::kClose, client_});
  }

  void SubmitAll(
      std::vector<std::pair<RequestId, EngineRequest>> requests) override {
    std::vector<Message> messages;
    messages.reserve(requests.size());
    for (auto& [id, request] : requests) {
      messages.push_back(
          {Message::Kind::kSubmit, client_, id, std::move(request)});
    }
    board_.PostAll(messages);
  }

  void Cancel(RequestId id) override {
    board_.Post({Message::Kind::kCancel, client_, id});
  }

 private:
  Switchboard& board_;
  const std::shared_ptr<Client> client_ = std::make_shared<Client>();
};

std::unique_ptr<EngineSession> Switchboard::OpenSession(
    OutputCallback on_outputs) {
  return std::make_unique<Session>(*this, std::move(on_outputs));
}

void Switchboard::Wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  posted_.notify_one();
}

void Switchboard::PostAll(std::span<Message> messages) {
  const std::scoped_lock lock(mutex_);
  std::ranges::move(messages, std::back_inserter(inbox_));
  posted_.notify_one();
}

std::vector<Switchboard::Command> Switchboard::Receive(
    std::chrono::milliseconds patience) {
  std::vector<Message> messages;
  {
    std::unique_lock lock(mutex_);
    // Even a wait of no time would sleep for the kernel's timer slack.
    if (patience.count() > 0) {
      posted_.wait_for(lock, patience,
                       [this] { return woken_ || !inbox_.empty(); });
    }
    woken_ = false;
    messages.swap(inbox_);
  }
  std::vector<Command> commands;
  for (Message& message : messages) Translate(std::move(message), commands);
  return commands;
}

void Switchboard::Translate(Message message, std::vector<Command>& commands) {
  auto& engine_ids = message.client->engine_ids;
  const auto cancel = [&](RequestId engine_id) {
    const auto route = routes_.extract(engine_id);
    if (const std::string& log_id = route.mapped().log_id; !log_id.empty()) {
      LogLine(LogLevel::kDebug, "stopped by the router", log_id);
    }
    commands.push_back({engine_id});
  };
  if (message.kind == Message::Kind::kClose) {
    for (const auto& [client_id, engine_id] : engine_ids) cancel(engine_id);
    engine_ids.clear();
    return;
  }
  // A submission under the id of an open request replaces that request.
  if (const auto open = engine_ids.extract(message.id)) cancel(open.mapped());
  if (message.kind == Message::Kind::kSubmit) {
    engine_ids[message.id] = ++last_id_;
    routes_[last_id_] = {message.client, message.id, message.request.log_id};
    LogArrival(message.request);
    commands.push_back({last_id_, std::move(message.request)});
  }
}

void Switchboard::Deliver(std::vector<EngineOutput> outputs) {
  std::vector<std::shared_ptr<Client>> recipients;
  for (EngineOutput& output : outputs) {
    const auto found = routes_.find(output.id);
    if (found == routes_.end()) continue;
    const Route& route = found->second;
    const bool ends = output.ends_request();
    if (ends) {
      LogLastOutput(output, route.log_id);
      route.client->engine_ids.erase(route.client_id);
    }
    if (route.client->undelivered.empty()) recipients.push_back(route.client);
    output.id = route.client_id;
    route.client->undelivered.push_back(std::move(output));
    if (ends) routes_.erase(found);
  }
  for (const std::shared_ptr<Client>& client : recipients) {
    std::vector<EngineOutput> batch = std::exchange(client->undelivered, {});
    const std::scoped_lock lock(client->mutex);
    if (client->callback) client->callback(std::move(batch));
  }
}

void Switchboard::FailAll(const absl::Status& status) {
  std::vector<EngineOutput> outputs;
  outputs.reserve(routes_.size());
  for (const auto& [id, route] : routes_) {
    outputs.push_back({.id = id, .status = status});
  }
  Deliver(std::move(outputs));
}

}  // namespace lockstep
