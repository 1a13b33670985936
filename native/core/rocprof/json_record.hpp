#pragma once

#include "rocprof/cells.hpp"

namespace longpole {

// Checks one JSON object and picks out the values at dotted paths, as they are written.
// The path "args" gives a call's list of arguments as one object of names and values, and
// "args.stream" and "args.event" give the handles among them.
class RecordParser {
 public:
  enum class Outcome { kParsed, kInvalid, kEndsEarly };

  explicit RecordParser(const std::vector<std::string>& paths);

  Outcome parse(std::string_view text);
  size_t length() const { return at_; }
  std::span<const std::string_view> row() const { return row_; }

 private:
  struct Node {
    std::string key;
    int column = -1;
    std::vector<Node> children;

    const Node* child(std::string_view name) const;
  };

  char next();
  bool accept(char expected);
  bool string();
  bool value(const Node* node, size_t depth);
  bool arguments(const Node& node);
  template <class Member>
  bool object(Member member);
  template <class Element>
  bool array(Element element);

  Node root_;
  std::vector<std::string_view> row_;
  std::string arguments_;
  std::string_view text_;
  size_t at_ = 0;
};

}  // namespace longpole
