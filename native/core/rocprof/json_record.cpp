#include "rocprof/json_record.hpp"

#include <simdjson.h>

#include <algorithm>
#include <cctype>

#include "chrome/decimal.hpp"

namespace longpole {
namespace {

constexpr size_t kDeepest = 64;

bool is_in_word(unsigned char letter) {
  return (letter >= '0' && letter <= '9') || std::isalpha(letter) || letter == '-' ||
         letter == '+' || letter == '.';
}

}  // namespace

const RecordParser::Node* RecordParser::Node::child(std::string_view name) const {
  const auto found = std::ranges::find(children, name, &Node::key);
  return found == children.end() ? nullptr : &*found;
}

RecordParser::RecordParser(const std::vector<std::string>& paths) : row_(paths.size()) {
  for (size_t column = 0; column < paths.size(); ++column) {
    Node* node = &root_;
    for (size_t begin = 0, end; begin < paths[column].size(); begin = end + 1) {
      end = std::min(paths[column].find('.', begin), paths[column].size());
      const std::string key = paths[column].substr(begin, end - begin);
      const auto found = std::ranges::find(node->children, key, &Node::key);
      node = found != node->children.end() ? &*found : &node->children.emplace_back(Node{key});
    }
    node->column = static_cast<int>(column);
  }
}

RecordParser::Outcome RecordParser::parse(std::string_view text) {
  text_ = text, at_ = 0;
  std::ranges::fill(row_, std::string_view());
  if (!value(&root_, 0)) return at_ >= text.size() ? Outcome::kEndsEarly : Outcome::kInvalid;
  return simdjson::validate_utf8(text.data(), at_) ? Outcome::kParsed : Outcome::kInvalid;
}

char RecordParser::next() {
  for (; at_ < text_.size(); ++at_) {
    const char letter = text_[at_];
    if (letter != ' ' && letter != '\n' && letter != '\r' && letter != '\t') return letter;
  }
  return '\0';
}

bool RecordParser::accept(char expected) { return next() == expected && ++at_; }

bool RecordParser::string() {
  if (!accept('"')) return false;
  for (int hex_digits = 0; at_ < text_.size(); ++at_) {
    const auto letter = static_cast<unsigned char>(text_[at_]);
    if (hex_digits) {
      if (--hex_digits; !std::isxdigit(letter)) return false;
    } else if (letter == '"') {
      return ++at_;
    } else if (letter < 0x20) {
      return false;
    } else if (letter == '\\' && ++at_ < text_.size()) {
      if (std::string_view("\"\\/bfnrtu").find(text_[at_]) == std::string_view::npos) return false;
      hex_digits = text_[at_] == 'u' ? 4 : 0;
    }
  }
  return false;
}

template <class Member>
bool RecordParser::object(Member member) {
  if (!accept('{')) return false;
  if (accept('}')) return true;
  do {
    next();
    const size_t begin = at_;
    if (!string()) return false;
    const std::string_view key = text_.substr(begin + 1, at_ - begin - 2);
    if (!accept(':') || !member(key)) return false;
  } while (accept(','));
  return accept('}');
}

template <class Element>
bool RecordParser::array(Element element) {
  if (!accept('[')) return false;
  if (accept(']')) return true;
  do {
    if (!element()) return false;
  } while (accept(','));
  return accept(']');
}

bool RecordParser::value(const Node* node, size_t depth) {
  const char first = next();
  const size_t begin = at_;
  bool valid = depth < kDeepest;
  if (first == '{') {
    valid = valid && object([&](std::string_view key) {
              return value(node ? node->child(key) : nullptr, depth + 1);
            });
  } else if (first == '[') {
    if (node && node->key == "args") return arguments(*node);
    valid = valid && array([&] { return value(nullptr, depth + 1); });
  } else if (first == '"') {
    valid = string();
  } else {
    while (at_ < text_.size() && is_in_word(text_[at_])) ++at_;
    valid = at_ > begin;
  }
  if (valid && node && node->column >= 0) row_[node->column] = text_.substr(begin, at_ - begin);
  return valid;
}

bool RecordParser::arguments(const Node& node) {
  arguments_.clear();
  const bool valid = array([&] {
    std::string_view name, text;
    const bool is_object = object([&](std::string_view key) {
      next();
      const size_t begin = at_;
      if (!value(nullptr, 1)) return false;
      if (key == "name") name = text_.substr(begin, at_ - begin);
      if (key == "value") text = text_.substr(begin, at_ - begin);
      return true;
    });
    if (name.starts_with('"') && !text.empty()) {
      arguments_.append(arguments_.empty() ? "{" : ",").append(name).append(":");
      const bool is_word = is_in_word(text.front());
      arguments_.append(is_word ? "\"" : "").append(text).append(is_word ? "\"" : "");
      const Node* handle = node.child(name == "\"hStream\"" ? "stream" : unquoted(name));
      if (handle && handle->column >= 0) row_[handle->column] = text;
    }
    return is_object;
  });
  if (!arguments_.empty() && node.column >= 0) row_[node.column] = arguments_ += '}';
  return valid;
}

}  // namespace longpole
