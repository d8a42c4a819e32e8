#include "services/cli/bench/workload.h"

#include <algorithm>
#include <array>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>

namespace lockstep::bench {
namespace {

constexpr size_t kMaxErrorKinds = 10;
// Past the special ids of most models, and within a vocabulary of bytes.
constexpr TokenId kFirstId = 32;
constexpr TokenId kIdCount = 224;
constexpr auto kWords = std::to_array<const char*>(
    {"time",  "year", "way",   "day",  "man",  "world", "life",  "hand",
     "part",  "eye",  "place", "work", "week", "case",  "point", "home",
     "water", "room", "area",  "book", "word", "side",  "head",  "house",
     "power", "game", "line",  "city", "name", "team",  "door",  "light"});

double SecondsBetween(Clock::time_point start, Clock::time_point end) {
  return std::chrono::duration<double>(end - start).count();
}

Prompt MakePrompt(const Workload& workload, uint64_t own_seed) {
  std::mt19937_64 shared(workload.seed);
  std::mt19937_64 own(own_seed);
  std::vector<TokenId> ids;
  std::string text;
  for (int i = 0; i < workload.prompt_tokens; ++i) {
    const uint64_t draw = i < workload.shared_prefix_tokens ? shared() : own();
    if (workload.prompt_ids) {
      ids.push_back(kFirstId + static_cast<TokenId>(draw % kIdCount));
    } else {
      text.append(i == 0 ? "" : " ").append(kWords[draw % kWords.size()]);
    }
  }
  return workload.prompt_ids ? Prompt(std::move(ids)) : Prompt(std::move(text));
}

// Deals requests to the clients' threads, and gathers what they saw.
class LoadRun {
 public:
  explicit LoadRun(const Workload& workload)
      : workload_(workload), random_(~workload.seed) {}

  void Drive(Client& client) {
    while (const std::optional<Turn> turn = TakeTurn()) {
      const Prompt prompt = MakePrompt(workload_, turn->seed);
      std::this_thread::sleep_until(turn->due);
      const auto start = workload_.rate > 0 ? turn->due : Clock::now();
      // Some servers take a seed as a signed 32-bit number.
      const Answer answer = client.Ask(prompt, turn->seed >> 33);
      Record(answer, start, Clock::now());
    }
  }

  Measurements Await(const std::function<void(const Totals&)>& on_progress) {
    std::unique_lock lock(mutex_);
    while (!ended_.wait_for(lock, std::chrono::seconds(1),
                            [this] { return IsOver(); })) {
      Totals totals = results_.totals;
      totals.seconds = SecondsBetween(start_, Clock::now());
      lock.unlock();
      on_progress(totals);
      lock.lock();
    }
    return std::move(results_);
  }

 private:
  struct Turn {
    Clock::time_point due;
    uint64_t seed = 0;
  };

  bool IsOver() const {
    const Totals& totals = results_.totals;
    return totals.succeeded + totals.failed == workload_.requests;
  }

  std::optional<Turn> TakeTurn() {
    const std::lock_guard lock(mutex_);
    if (dealt_ == workload_.requests) return std::nullopt;
    ++dealt_;
    const Turn turn{next_due_, random_()};
    if (workload_.rate > 0) {
      const std::chrono::duration<double> gap(
          std::exponential_distribution(workload_.rate)(random_));
      next_due_ += std::chrono::round<Clock::duration>(gap);
    }
    return turn;
  }

  void Record(const Answer& answer, Clock::time_point start,
              Clock::time_point end) {
    const std::lock_guard lock(mutex_);
    if (answer.status.ok()) {
      RecordSuccess(answer, start, end);
    } else {
      ++results_.totals.failed;
      const std::string message(answer.status.message());
      if (results_.errors.size() < kMaxErrorKinds ||
          results_.errors.contains(message)) {
        ++results_.errors[message];
      }
    }
    results_.totals.seconds = SecondsBetween(start_, Clock::now());
    if (IsOver()) ended_.notify_all();
  }

  void RecordSuccess(const Answer& answer, Clock::time_point start,
                     Clock::time_point end) {
    const std::vector<Clock::time_point>& arrivals = answer.arrivals;
    const int tokens =
        answer.output_tokens.value_or(static_cast<int>(arrivals.size()));
    Totals& totals = results_.totals;
    ++totals.succeeded;
    totals.output_tokens += tokens;
    totals.prompt_tokens +=
        answer.prompt_tokens.value_or(workload_.prompt_tokens);
    if (!answer.output_tokens) totals.counts_are_exact = false;

    results_.end_to_end.push_back(SecondsBetween(start, end));
    if (arrivals.empty()) return;
    results_.first_token.push_back(SecondsBetween(start, arrivals.front()));
    for (size_t i = 1; i < arrivals.size(); ++i) {
      results_.inter_token.push_back(
          SecondsBetween(arrivals[i - 1], arrivals[i]));
    }
    if (tokens > 1) {
      results_.per_output_token.push_back(
          SecondsBetween(arrivals.front(), end) / (tokens - 1));
    }
  }

  const Workload workload_;
  const Clock::time_point start_ = Clock::now();
  std::mutex mutex_;
  std::condition_variable ended_;
  std::mt19937_64 random_;
  int dealt_ = 0;
  Clock::time_point next_due_ = start_;
  Measurements results_;
};

}  // namespace

Measurements RunWorkload(
    const Workload& workload, Target& target,
    const std::function<void(const Totals&)>& on_progress) {
  std::vector<std::unique_ptr<Client>> clients(
      std::min(workload.concurrency, workload.requests));
  std::ranges::generate(clients, [&target] { return target.NewClient(); });
  LoadRun run(workload);
  std::vector<std::jthread> threads;
  threads.reserve(clients.size());
  for (const std::unique_ptr<Client>& client : clients) {
    threads.emplace_back([&run, &client] { run.Drive(*client); });
  }
  return run.Await(on_progress);
}

}  // namespace lockstep::bench
