#include "tests/simulator/ptx/module.h"

namespace lockstep::simulator {
namespace {

Entry ParseEntry(Parser& parser) {
  Entry entry = {.name = parser.Next()};
  parser.Expect("(");
  while (parser.token().starts_with(".param")) {
    entry.parameters.push_back(parser.ParseDeclaration());
    parser.Accept(",");
  }
  parser.Expect(")");
  while (true) {
    if (parser.Accept(".maxntid")) {
      entry.most_threads = parser.ParseInteger();
      while (parser.Accept(",")) entry.most_threads *= parser.ParseInteger();
    } else if (parser.Accept(".minnctapersm") || parser.Accept(".maxnreg")) {
      parser.ParseInteger();  // They steer only the assembler.
    } else {
      break;
    }
  }
  entry.body = parser.SkipBlock();
  return entry;
}

// A kernel that calls one fails to decode.
void SkipFunction(Parser& parser) {
  while (!parser.token().empty() && !parser.Accept(";")) {
    if (parser.token() == "{") {
      parser.SkipBlock();
      return;
    }
    parser.Next();
  }
}

}  // namespace

Module ParseModule(std::string_view ptx) {
  Module module;
  Parser parser(ptx);
  while (!parser.token().empty()) {
    const std::string_view word = parser.token();
    if (word == ".global" || word == ".const" || word == ".shared") {
      module.variables.push_back(parser.ParseDeclaration());
      parser.Expect(";");
      continue;
    }
    parser.Next();
    if (word == ".version" || word == ".target") {
      parser.Next();
    } else if (word == ".address_size") {
      parser.Expect("64");
    } else if (word == ".entry") {
      module.entries.push_back(ParseEntry(parser));
    } else if (word == ".func") {
      SkipFunction(parser);
    } else if (word != ".visible" && word != ".extern" && word != ".weak") {
      parser.Fail(std::string("unknown directive ").append(word));
    }
  }
  module.error = parser.error();
  return module;
}

}  // namespace lockstep::simulator
