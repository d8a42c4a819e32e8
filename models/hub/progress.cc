#include "models/hub/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "core/logging.h"

namespace lockstep::hub {
namespace {

constexpr std::chrono::milliseconds kBarInterval(100);
constexpr std::chrono::milliseconds kLogInterval(10'000);

bool CanDrawBar() {
  const char* terminal = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

size_t TerminalWidth() {
  winsize size{};
  const bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0;
  return known && size.ws_col > 0 ? size.ws_col : 80;
}

int Share(int64_t done, int64_t total, int whole) {
  return total == 0 ? whole : static_cast<int>(done * whole / total);
}

}  // namespace

Progress::Progress(std::string name, int64_t done, int64_t total)
    : name_(std::move(name)),
      total_(total),
      done_at_start_(done),
      on_terminal_(CanDrawBar()),
      done_(done) {
  if (on_terminal_) {
    Show();
  } else if (done > 0) {
    LogInfo("resuming %s at %s of %s", name_, FormatBytes(done),
            FormatBytes(total));
  } else {
    LogInfo("downloading %s (%s)", name_, FormatBytes(total));
  }
}

Progress::~Progress() {
  if (!on_terminal_) return;
  Show();
  std::fputc('\n', stderr);
}

void Progress::Update(int64_t done) {
  done_ = done;
  if (Clock::now() - shown_at_ >=
      (on_terminal_ ? kBarInterval : kLogInterval)) {
    Show();
  }
}

void Progress::Show() {
  shown_at_ = Clock::now();
  const int64_t milliseconds =
      std::max<int64_t>(1, (shown_at_ - start_) / std::chrono::milliseconds(1));
  const int64_t received = std::max<int64_t>(0, done_ - done_at_start_);
  const std::string figures = absl::StrFormat(
      "%3d%% of %s, %s/s", Share(done_, total_, 100), FormatBytes(total_),
      FormatBytes(received * 1000 / milliseconds));
  if (on_terminal_) {
    DrawBar(figures);
  } else {
    LogInfo("%s: %s", name_, figures);
  }
}

void Progress::DrawBar(const std::string& figures) const {
  constexpr int kCells = 16;
  const std::string filled(Share(done_, total_, kCells), '#');
  std::string line =
      absl::StrFormat("%-32s [%-*s] %s", name_, kCells, filled, figures);
  // A line that wraps could not be drawn over.
  line.resize(std::min(line.size(), TerminalWidth() - 1));
  absl::FPrintF(stderr, "\r%s\x1b[K", line);
}

std::string FormatBytes(int64_t bytes) {
  if (bytes < 1000) return absl::StrFormat("%d B", bytes);
  constexpr std::array kUnits = {"kB", "MB", "GB", "TB"};
  double amount = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; amount >= 1000 && unit + 1 < kUnits.size(); ++unit) amount /= 1000;
  return absl::StrFormat("%.1f %s", amount, kUnits[unit]);
}

}  // namespace lockstep::hub
