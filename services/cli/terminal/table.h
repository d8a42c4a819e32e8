#ifndef LOCKSTEP_SERVICES_CLI_TERMINAL_TABLE_H_
#define LOCKSTEP_SERVICES_CLI_TERMINAL_TABLE_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace lockstep {

using TableRow = std::vector<std::string>;

// Writes a line for each row to standard output, in columns that line up on a
// terminal. Control and invisible characters, and bytes that are not UTF-8, are
// written as \xNN. A very wide cell shifts the rest of its row, and no other.
absl::Status PrintTable(std::span<const TableRow> rows);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_TERMINAL_TABLE_H_
