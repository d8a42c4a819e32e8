#ifndef LOCKSTEP_SERVICES_CLI_BENCH_EVENT_READER_H_
#define LOCKSTEP_SERVICES_CLI_BENCH_EVENT_READER_H_

#include <string>
#include <string_view>

#include "services/cli/bench/target.h"

namespace lockstep::bench {

// Times the server-sent events of one OpenAI completion, of either kind.
class EventReader {
 public:
  // Takes the body's next bytes. False once the answer has failed.
  bool Read(std::string_view bytes);
  // A stream that has stopped short of its end is a failure.
  Answer Finish() &&;

 private:
  void ReadLine(std::string_view line);
  void ReadEvent(std::string_view data);

  std::string line_;
  std::string data_;  // Of the event that is not complete yet.
  bool ended_ = false;
  Answer answer_;
};

// The message in the body of an error, or else the body's start.
std::string ErrorMessageIn(std::string_view body);

}  // namespace lockstep::bench

#endif  // LOCKSTEP_SERVICES_CLI_BENCH_EVENT_READER_H_
