#ifndef LOCKSTEP_SERVICES_CLI_TABLE_H_
#define LOCKSTEP_SERVICES_CLI_TABLE_H_

#include <span>
#include <string>
#include <vector>

namespace lockstep {

using TableRow = std::vector<std::string>;

// A line for each row, in columns that line up on a terminal. Control and
// invisible characters, and bytes that are not UTF-8, are written as \xNN. A
// very wide cell shifts the rest of its own row, and no other.
std::string FormatTable(std::span<const TableRow> rows);

}  // namespace lockstep

#endif  // LOCKSTEP_SERVICES_CLI_TABLE_H_
