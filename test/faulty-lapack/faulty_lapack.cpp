// Passes LAPACK's calls on to OpenBLAS, notes them, and spoils those that a test asks it to.
//
// LAPACK_LOG names a file that gets a line "PID ROUTINE SIZE" for each call. LAPACK_ROUTINE_SIZE,
// such as LAPACK_ssyevd_3, has a letter for each of those calls in a process: "f" fails, "n" gives
// a NaN, and any other, or none, succeeds.
#include <cstdlib>
#include <dlfcn.h>
#include <fstream>
#include <limits>
#include <map>
#include <mutex>
#include <string>
#include <unistd.h>

namespace {

char fateOf(const std::string &routine, int size) {
  static std::mutex mutex;
  static std::map<std::string, size_t> calls;
  const std::scoped_lock lock(mutex);
  if (const char *log = std::getenv("LAPACK_LOG"))
    std::ofstream(log, std::ios::app) << getpid() << ' ' << routine << ' ' << size << '\n';
  const std::string variable = "LAPACK_" + routine + "_" + std::to_string(size);
  const char *text = std::getenv(variable.c_str());
  const std::string fates = text ? text : "";
  const size_t call = calls[variable]++;
  return call < fates.size() ? fates[call] : '.';
}

template <typename Real, typename... Arguments>
void forward(const std::string &routine, int size, Real *matrix, int *info,
             Arguments... arguments) {
  reinterpret_cast<void (*)(Arguments...)>(dlsym(RTLD_NEXT, (routine + "_").c_str()))(arguments...);
  const char fate = fateOf(routine, size);
  if (fate == 'f')
    *info = 1;
  if (fate == 'f' || fate == 'n')
    *matrix = std::numeric_limits<Real>::quiet_NaN();
}

using Int = const int *;

} // namespace

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define DTC_FAULTY_ROUTINES(T, Real)                                                               \
  extern "C" void T##syevd_(const char *job, const char *fill, Int n, Real *a, Int lda, Real *w,   \
                            Real *work, Int numbers, int *integerWork, Int integers, int *info,    \
                            size_t jobLength, size_t fillLength) {                                 \
    forward(#T "syevd", *n, a, info, job, fill, n, a, lda, w, work, numbers, integerWork,          \
            integers, info, jobLength, fillLength);                                                \
  }                                                                                                \
  extern "C" void T##geqrf_(Int m, Int n, Real *a, Int lda, Real *tau, Real *work, Int numbers,    \
                            int *info) {                                                           \
    forward(#T "geqrf", *n, a, info, m, n, a, lda, tau, work, numbers, info);                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

DTC_FAULTY_ROUTINES(s, float)
DTC_FAULTY_ROUTINES(d, double)
