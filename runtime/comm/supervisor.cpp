#include "runtime/comm/supervisor.h"

#include "runtime/comm/stop_signals.h"
#include "support/error.h"
#include "support/file.h"
#include "support/process.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <sstream>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace dtc {
namespace {

constexpr const char *kMailboxVariable = "DTC_SUPERVISOR_MAILBOX";
/// The shell's status for a program that it cannot find.
constexpr int kNotFound = 127;

/// Open MPI's settings for one host. The user's own environment wins.
constexpr std::array<std::pair<const char *, const char *>, 13> kMpiDefaults = {{
    {"OMPI_ALLOW_RUN_AS_ROOT", "1"},
    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
    // Use shared memory, and look for no network, remote shell, scheduler or graphics card.
    {"OMPI_MCA_pml", "ob1"},
    {"OMPI_MCA_btl", "self,vader"},
    {"OMPI_MCA_osc", "sm"},
    {"OMPI_MCA_plm", "isolated"},
    {"OMPI_MCA_ras", "^slurm"},
    {"OMPI_MCA_oob_tcp_if_include", "lo"},
    {"HWLOC_COMPONENTS", "-gl,-opencl"},
    // Containers forbid reading another process's memory.
    {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
    {"OMPI_MCA_mpi_yield_when_idle", "1"},
    // When one rank dies, the others have nothing to wait for.
    {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
    // The other stores of PMIx are files, which a killed job leaves behind.
    {"PMIX_MCA_gds", "hash"},
}};

Descriptor memoryFile(const char *name, int64_t bytes) {
  Descriptor file(memfd_create(name, MFD_CLOEXEC));
  if (!file || ftruncate(file.get(), bytes) != 0)
    throw RunError("cannot start the ranks: {}", systemError());
  return file;
}

/// Never unmapped, since signal handlers write to it.
void *mapMailbox(const Descriptor &file) {
  void *address = mmap(nullptr, sizeof(Mailbox), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (address == MAP_FAILED)
    throw RunError("cannot share memory between dtc-run and its ranks: {}", systemError());
  return address;
}

/// mpirun would end the job if the reader of its output went away, so this process reads it.
void relayToStandardOutput(const Descriptor &pipe) {
  std::array<char, 4096> text{};
  for (ssize_t got = 0; (got = read(pipe.get(), text.data(), text.size())) > 0;) {
    std::fwrite(text.data(), 1, got, stdout);
    std::fflush(stdout);
  }
}

/// Returns mpirun's wait status. Its standard error goes to `log`.
int runMpirun(std::vector<std::string> words, const Descriptor &log) {
  const pid_t supervisor = getpid();
  std::array<int, 2> ends = {-1, -1};
  const pid_t child = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  const Descriptor output(ends[0]);
  Descriptor outputOfChild(ends[1]);
  if (child < 0)
    throw RunError("cannot start the ranks: {}", systemError());
  if (child == 0) {
    // In a session of its own, mpirun does not see the terminal's Ctrl-C.
    setsid();
    std::signal(SIGTERM, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(outputOfChild.get(), STDOUT_FILENO);
    dup2(log.get(), STDERR_FILENO);
    if (getppid() == supervisor)
      replaceProcess(std::move(words));
    _exit(kNotFound);
  }
  outputOfChild = {};
  relayToStandardOutput(output);
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

/// mpirun's notices without their rules, on one line.
std::string condense(const std::string &log) {
  std::istringstream words(log);
  std::string text;
  for (std::string word; words >> word;)
    if (!word.starts_with("-----"))
      text += (text.empty() ? "" : " ") + word;
  return text;
}

std::string explainFailure(int status, const std::string &log) {
  const std::string text = condense(log);
  auto numberAfter = [&](std::string_view mark) {
    const size_t at = text.rfind(mark);
    int number = -1;
    if (at != std::string::npos)
      std::istringstream(text.substr(at + mark.size())) >> number;
    return number;
  };
  const int rank = numberAfter("process rank "), signal = numberAfter("exited on signal ");
  if (rank >= 0 && signal > 0)
    return fmt::format("rank {} was ended by signal {} ({}){}", rank, signal, strsignal(signal),
                       signal == SIGKILL ? "; the system does this when memory runs out" : "");
  if (WIFSIGNALED(status))
    return fmt::format("mpirun was ended by signal {} ({})", WTERMSIG(status),
                       strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) == kNotFound && text.empty())
    return "a plan with several ranks needs Open MPI's mpirun, which is not in PATH (on Debian, "
           "install openmpi-bin)";
  return fmt::format("mpirun ended with status {} before the run did: {}", WEXITSTATUS(status),
                     text);
}

} // namespace

void Mailbox::post(const Outcome &outcome) {
  if (claimed_.exchange(true))
    return;
  status_ = outcome.status;
  outcome.error.copy(error_.data(), error_.size() - 1);
  posted_ = true;
}

std::optional<Outcome> Mailbox::outcome() const {
  if (!posted_)
    return std::nullopt;
  return Outcome{status_, error_.data()};
}

Outcome superviseRanks(int ranks, const std::vector<std::string> &arguments,
                       const std::atomic<bool> &stopRequested, std::optional<int> terminalColumns) {
  const Descriptor shared = memoryFile("dtc-mailbox", sizeof(Mailbox));
  auto *mailbox = new (mapMailbox(shared)) Mailbox();
  mailbox->terminalColumns = terminalColumns;
  recordStopSignalsIn(mailbox->stopRequested);
  if (stopRequested)
    mailbox->stopRequested = true;

  for (const auto &[name, value] : kMpiDefaults)
    setenv(name, value, /*replace=*/0);
  // mpirun passes no descriptors on, so the ranks open this one anew.
  setenv(kMailboxVariable, fmt::format("/proc/{}/fd/{}", getpid(), shared.get()).c_str(), 1);
  std::vector<std::string> words = {"mpirun", "--oversubscribe",     "--bind-to",     "none",
                                    "-n",     std::to_string(ranks), executablePath()};
  words.insert(words.end(), arguments.begin(), arguments.end());

  const Descriptor logFile = memoryFile("dtc-mpirun-log", 0);
  const int status = runMpirun(std::move(words), logFile);
  const InputFile logReader(fmt::format("/proc/self/fd/{}", logFile.get()));
  const std::string log = logReader.read(0, logReader.size());
  const std::optional<Outcome> outcome = mailbox->outcome();
  if (!outcome)
    return {ExitStatus::Failed, explainFailure(status, log)};
  if (outcome->error.empty())
    std::fputs(log.c_str(), stderr);
  return *outcome;
}

Mailbox *attachToSupervisor() {
  const char *path = std::getenv(kMailboxVariable);
  if (!path)
    return nullptr;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return static_cast<Mailbox *>(mapMailbox(Descriptor(open(path, O_RDWR | O_CLOEXEC))));
}

} // namespace dtc
