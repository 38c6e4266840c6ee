#include "compiler/codegen/cpu/link.h"

#include "support/error.h"

#include "lld/Common/Driver.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/Object/ObjectFile.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"

#include <mutex>

LLD_HAS_DRIVER(elf)

namespace dtc::codegen::cpu {
namespace {

/// LLVM's helper routines start with two underscores, and the runtime does not have them.
void refuseHelperRoutines(const ObjectFile &object) {
  llvm::MemoryBufferRef bytes({object.data(), object.size()}, "kernels");
  auto file = llvm::cantFail(llvm::object::ObjectFile::createObjectFile(bytes));
  for (llvm::object::SymbolRef symbol : file->symbols())
    if (llvm::StringRef name = llvm::cantFail(symbol.getName()); name.starts_with("__"))
      throw std::logic_error("a generated kernel calls " + name.str());
}

void check(std::error_code error, llvm::StringRef path) {
  if (error)
    throw RunError("{}: cannot link the kernels: {}", path.str(), error.message());
}

void write(const std::string &path, const ObjectFile &object) {
  std::error_code error;
  llvm::raw_fd_ostream file(path, error);
  check(error, path);
  file.write(object.data(), object.size());
  file.close();
  error = file.error();
  file.clear_error();
  check(error, path);
}

} // namespace

std::vector<uint8_t> link(llvm::ArrayRef<ObjectFile> objects) {
  llvm::SmallString<128> folder;
  check(llvm::sys::fs::createUniqueDirectory("dtc-link", folder), "the temporary folder");
  llvm::scope_exit cleanUp([&] { std::ignore = llvm::sys::fs::remove_directories(folder); });

  std::string output = (folder + "/kernels.so").str();
  std::vector<std::string> paths;
  for (const ObjectFile &object : objects) {
    refuseHelperRoutines(object);
    write(paths.emplace_back(fmt::format("{}/{}.o", folder.c_str(), paths.size())), object);
  }
  std::vector<const char *> arguments = {"ld.lld",      "-shared", "--threads=1", "-z",
                                         "noexecstack", "-o",      output.c_str()};
  for (const std::string &path : paths)
    arguments.push_back(path.c_str());

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex lldHasGlobalState;
  std::scoped_lock lock(lldHasGlobalState);
  if (lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}}).retCode != 0)
    throw RunError("cannot link the kernels: {}", llvm::StringRef(messages).trim().str());
  auto library = llvm::MemoryBuffer::getFile(output);
  check(library.getError(), output);
  return {(*library)->getBufferStart(), (*library)->getBufferEnd()};
}

} // namespace dtc::codegen::cpu
