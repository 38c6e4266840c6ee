// Calls from C++ into the model language's library, in which importers define their operators.
#pragma once

#include "dialects/graph/tensor.h"

#include <memory>
#include <variant>

namespace dtc::lang {

class Interpreter;

/// An argument or a result. The first alternative is None. A List arrives in the language as a
/// list, and comes back from a list or a tuple.
struct Datum {
  using List = std::vector<Datum>;

  std::variant<std::monostate, bool, int64_t, double, std::string, DType, mlir::Value, List> value;

  template <typename T>
  const T *as() const {
    return std::get_if<T>(&value);
  }
};

/// The function refused its arguments. The message is the cause alone: the caller knows the place.
struct CallError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct LibraryCall {
  /// As in an import: "aten.norms" is aten/norms.dt in the library's folder.
  std::string file;
  std::string function;
  std::vector<Datum> positional;
  std::vector<std::pair<std::string, Datum>> keywords;
  /// Names the call's random draws, so it must be unique in a forward pass and stable over time.
  std::string randomKey;
  /// The value of the variable `training`.
  bool training = true;
};

/// Loads each file once. It must not outlive the context.
class Library {
public:
  explicit Library(mlir::MLIRContext &context);
  ~Library();

  /// The names of the files in a folder of the library, sorted: "aten" gives "aten.norms" and so
  /// on.
  std::vector<std::string> filesIn(const std::string &folder) const;
  /// The functions that a file defines or assigns, without those that it imports.
  std::vector<std::string> functionsOf(const std::string &file);

  /// Builds the function's ops at `b`'s insertion point, all with `b`'s location, which holds their
  /// scope. Tensor arguments belong to the same program. Throws a CallError.
  Datum call(graph::Builder &b, const LibraryCall &call);

private:
  std::unique_ptr<Interpreter> interpreter;
};

} // namespace dtc::lang
