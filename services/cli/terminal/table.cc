#include "services/cli/terminal/table.h"

#include <utf8proc.h>

#include <algorithm>
#include <iostream>
#include <string_view>

#include "absl/strings/str_format.h"

namespace lockstep {
namespace {

constexpr size_t kWidestColumn = 64;
constexpr size_t kColumnGap = 2;

struct TableCell {
  std::string text;
  size_t width = 0;  // In a terminal's columns.
};

bool IsVisible(utf8proc_int32_t code_point) {
  const utf8proc_category_t category = utf8proc_category(code_point);
  return category != UTF8PROC_CATEGORY_CC && category != UTF8PROC_CATEGORY_CF &&
         category != UTF8PROC_CATEGORY_ZL && category != UTF8PROC_CATEGORY_ZP;
}

TableCell MakeCell(std::string_view text) {
  TableCell cell;
  while (!text.empty()) {
    utf8proc_int32_t code_point = 0;
    const utf8proc_ssize_t length =
        utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                         std::ssize(text), &code_point);
    if (length > 0 && IsVisible(code_point)) {
      cell.text += text.substr(0, length);
      cell.width += utf8proc_charwidth(code_point);
      text.remove_prefix(length);
    } else {
      const std::string escape = absl::StrFormat("\\x%02x", text.front());
      cell.text += escape;
      cell.width += escape.size();
      text.remove_prefix(1);
    }
  }
  return cell;
}

}  // namespace

absl::Status PrintTable(std::span<const TableRow> rows) {
  std::vector<size_t> widths;
  for (const TableRow& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      const size_t width = MakeCell(row[i]).width;
      if (width <= kWidestColumn) widths[i] = std::max(widths[i], width);
    }
  }
  std::string table;
  for (const TableRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const TableCell cell = MakeCell(row[i]);
      table += cell.text;
      if (i + 1 == row.size()) break;
      table.append(std::max(widths[i], cell.width) - cell.width + kColumnGap,
                   ' ');
    }
    table += '\n';
  }
  if (std::cout << table << std::flush) return absl::OkStatus();
  return absl::UnavailableError("cannot write to standard output");
}

}  // namespace lockstep
