// Ranges of bytes, wherever they lie. Parsers read these, so they work on memory as on files.
#pragma once

#include "support/file.h"

#include <optional>

namespace dtc::data {

/// Several threads may read at once.
class Bytes {
public:
  virtual ~Bytes() = default;

  /// What messages call the bytes, such as a file's path.
  const std::string &name() const { return name_; }
  virtual int64_t size() const = 0;

  /// Throws an InputError unless all `count` bytes are there.
  void read(int64_t offset, int64_t count, void *target) const;
  std::string read(int64_t offset, int64_t count) const;
  /// A value in the host's byte order, which is little-endian.
  template <typename T>
  T valueAt(int64_t offset) const {
    T value;
    read(offset, sizeof value, &value);
    return value;
  }
  bool startsWith(std::string_view prefix) const;

protected:
  explicit Bytes(std::string name) : name_(std::move(name)) {}
  /// The range has been checked, and is not empty.
  virtual void copy(int64_t offset, int64_t count, void *target) const = 0;

private:
  void requireRange(int64_t offset, int64_t count) const;

  std::string name_;
};

class ViewBytes final : public Bytes {
public:
  ViewBytes(std::string name, std::string_view view) : Bytes(std::move(name)), view_(view) {}
  int64_t size() const override { return std::ssize(view_); }

private:
  void copy(int64_t offset, int64_t count, void *target) const override {
    view_.copy(static_cast<char *>(target), count, offset);
  }

  std::string_view view_;
};

class FileBytes final : public Bytes {
public:
  /// `siblings` is how many files are in use together. If they might use up the process's
  /// descriptors, each read opens the file anew.
  explicit FileBytes(const std::string &path, size_t siblings = 1);
  int64_t size() const override { return size_; }

private:
  void copy(int64_t offset, int64_t count, void *target) const override;

  std::optional<InputFile> file_;
  int64_t size_;
};

/// Holds what grows with the data, such as an index or an unpacked array, so that memory does not.
/// All but its last bytes lie in a nameless file in $TMPDIR. Nobody may read while it is growing.
class Spool final : public Bytes {
public:
  /// `name` is that of the data that it serves.
  explicit Spool(std::string name) : Bytes(std::move(name)) {}
  int64_t size() const override { return flushed_ + std::ssize(tail_); }

  void append(const void *data, int64_t count);
  template <typename T>
  void appendValue(const T &value) {
    append(&value, sizeof value);
  }
  /// Reads all of `source` in order.
  void appendAll(const Bytes &source);

private:
  void copy(int64_t offset, int64_t count, void *target) const override;
  void flush(std::string_view bytes);

  Descriptor file_;
  int64_t flushed_ = 0;
  std::string tail_;
};

/// A list of strings in a spool.
class StringTable {
public:
  explicit StringTable(const std::string &name) : characters_(name), ends_(name) {}

  int64_t size() const { return ends_.size() / 8; }
  void append(std::string_view text);
  std::string operator[](int64_t index) const;

private:
  Spool characters_;
  Spool ends_;
};

} // namespace dtc::data
