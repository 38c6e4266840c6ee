// The one place where bytes become text.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace dtc {

/// Gives UTF-8 without a byte-order mark, and with "\n" for every kind of line end. The bytes are
/// UTF-8, unless their mark says UTF-16. Every failure is an InputError that names the line.
class TextDecoder {
public:
  /// What is accepted where there is no mark of UTF-16.
  enum class Accepts : uint8_t { Utf8, AnyButZero, AnyBytes };

  /// `name` is for messages.
  TextDecoder(std::string name, Accepts accepts) : name_(std::move(name)), accepts_(accepts) {}

  /// Appends the text of the next bytes, which may end inside a character. The first part holds
  /// the whole mark.
  void add(std::string_view bytes, std::string &text);
  /// Call this after the last part.
  void finish() const;

private:
  void start();
  std::string convert();
  [[noreturn]] void refuse(std::string_view cause) const;

  std::string name_;
  Accepts accepts_;
  bool hasStarted_ = false;
  /// Null if bytes pass as they are.
  std::unique_ptr<void, int (*)(void *)> converter_{nullptr, nullptr};
  /// Given, and not yet decoded.
  std::string raw_;
  int64_t line_ = 1;
  bool afterReturn_ = false;
};

} // namespace dtc
