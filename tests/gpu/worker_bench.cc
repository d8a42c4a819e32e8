// Times a worker process as a router sees it. Prints the median tokens a second
// of "prefill", "decode" and "batch", a line each.

#include <algorithm>
#include <cstdio>
#include <functional>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_cat.h"
#include "core/logging.h"
#include "core/status_macros.h"
#include "tests/bench/engine_timer.h"
#include "tests/gpu/worker_group.h"
#include "tests/worker/rpc/connect_to_worker.h"

ABSL_FLAG(std::string, model, "", "The model's folder.");
ABSL_FLAG(std::string, numerics, "exact", "For the worker.");
ABSL_FLAG(std::string, quantize, "none", "For the worker.");
ABSL_FLAG(int, prefill, 2048, "Tokens of the timed prompt.");
ABSL_FLAG(int, decode, 128, "Tokens to time in each stream.");
ABSL_FLAG(int, batch, 32, "Streams that decode together.");
ABSL_FLAG(int, repeats, 3, "Timed runs, after one to warm up.");

namespace lockstep::testing {
namespace {

void PrintMedian(const char* name, const std::function<double()>& measure) {
  measure();
  std::vector<double> rates(absl::GetFlag(FLAGS_repeats));
  std::ranges::generate(rates, measure);
  std::ranges::sort(rates);
  std::printf("%s %.6g (%.6g to %.6g)\n", name, rates.at(rates.size() / 2),
              rates.front(), rates.back());
}

absl::Status TimeWorker() {
  const int prefill = absl::GetFlag(FLAGS_prefill);
  const int decode = absl::GetFlag(FLAGS_decode);
  ASSIGN_OR_RETURN(
      const auto group,
      WorkerGroup::Start(
          absl::GetFlag(FLAGS_model), 1,
          {"--numerics=" + absl::GetFlag(FLAGS_numerics),
           "--quantize=" + absl::GetFlag(FLAGS_quantize),
           absl::StrCat("--context=", std::max(prefill, decode) + 1)}));
  ASSIGN_OR_RETURN(
      const auto engine,
      ConnectToWorker(group->address(),
                      std::chrono::steady_clock::now() + kHangGuard));
  {
    EngineTimer timer(*engine);
    PrintMedian("prefill", [&] { return timer.Prefill(prefill); });
    PrintMedian("decode", [&] { return timer.Decode(decode, 0, 1); });
    PrintMedian("batch", [&] {
      return timer.Decode(decode, 0, absl::GetFlag(FLAGS_batch));
    });
  }
  engine->Disconnect();
  return absl::OkStatus();
}

}  // namespace
}  // namespace lockstep::testing

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  const absl::Status status = lockstep::testing::TimeWorker();
  if (!status.ok()) lockstep::LogError("%s", status.message());
  return status.ok() ? 0 : 1;
}
