#ifndef LOCKSTEP_SERVICES_CLI_BENCH_WORKLOAD_H_
#define LOCKSTEP_SERVICES_CLI_BENCH_WORKLOAD_H_

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "services/cli/bench/target.h"

namespace lockstep::bench {

// What is sent, and when. It is the same for equal fields.
struct Workload {
  int requests = 0;
  int concurrency = 0;  // The most that are open at once.
  // Arrivals a second, at random times. At 0 each follows the end of another.
  double rate = 0;
  int prompt_tokens = 0;  // Ids, or words that are a token in most models.
  int shared_prefix_tokens = 0;  // Those of them that all prompts have.
  bool prompt_ids = false;
  uint64_t seed = 0;
};

struct Totals {
  int succeeded = 0;
  int failed = 0;
  // Of those that succeeded.
  int64_t prompt_tokens = 0;
  int64_t output_tokens = 0;
  // False if for some the server gave no usage, so that messages were counted.
  bool counts_are_exact = true;
  double seconds = 0;
};

struct Measurements {
  Totals totals;
  // In seconds, of the requests that succeeded. With a rate they count from
  // when a request was due, so a wait for a free client is not hidden.
  std::vector<double> first_token;
  std::vector<double> inter_token;       // Between two messages of an answer.
  std::vector<double> per_output_token;  // An answer's mean, after its first.
  std::vector<double> end_to_end;
  std::map<std::string, int> errors;  // How often each came; the first few.
};

// Runs to the end. `on_progress` is called about once a second.
Measurements RunWorkload(const Workload& workload, Target& target,
                         const std::function<void(const Totals&)>& on_progress);

}  // namespace lockstep::bench

#endif  // LOCKSTEP_SERVICES_CLI_BENCH_WORKLOAD_H_
