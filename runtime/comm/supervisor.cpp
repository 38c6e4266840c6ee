#include "runtime/comm/supervisor.h"

#include "runtime/comm/stop_signals.h"
#include "support/file.h"
#include "support/process.h"

#include <csignal>
#include <cstring>
#include <fcntl.h>
#include <poll.h>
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

/// Both ends of a pipe.
struct Pipe {
  Pipe() {
    std::array<int, 2> ends = {-1, -1};
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
      throw RunError("cannot start the ranks: {}", systemError());
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }

  Descriptor reader, writer;
};

/// The standard error of mpirun and its ranks. The ranks' warnings are passed on as they come. The
/// rest is held back, because after a failure it only repeats what the job's one message says.
class ErrorLog {
public:
  void add(std::string_view text) {
    constexpr size_t kMostBytes = size_t{64} << 10;
    for (char c : text) {
      line_ += c;
      if (c != '\n' && line_.size() < kMostBytes)
        continue;
      if (line_.starts_with("warning: "))
        std::fputs(line_.c_str(), stderr);
      else
        held_ += line_;
      line_.clear();
    }
    if (held_.size() > 2 * kMostBytes)
      held_.erase(0, held_.size() - kMostBytes);
  }

  std::string heldBack() const { return held_ + line_; }

private:
  std::string held_;
  std::string line_;
};

/// mpirun would end the job if the reader of its output went away, so this process reads it.
void relay(const Descriptor &output, const Descriptor &errors, ErrorLog &log) {
  std::array<pollfd, 2> sources = {{{output.get(), POLLIN, 0}, {errors.get(), POLLIN, 0}}};
  std::array<char, 4096> text{};
  while (sources[0].fd >= 0 || sources[1].fd >= 0) {
    if (poll(sources.data(), sources.size(), -1) < 0)
      continue;
    for (pollfd &source : sources) {
      if (source.revents == 0)
        continue;
      const ssize_t got = read(source.fd, text.data(), text.size());
      if (got <= 0) {
        source.fd = -1;
      } else if (source.fd == errors.get()) {
        log.add({text.data(), static_cast<size_t>(got)});
      } else {
        std::fwrite(text.data(), 1, got, stdout);
        std::fflush(stdout);
      }
    }
  }
}

/// Runs mpirun, or a lone rank, and returns its wait status.
int runChild(std::vector<std::string> words, ErrorLog &log) {
  const pid_t supervisor = getpid();
  Pipe output, errors;
  const pid_t child = fork();
  if (child < 0)
    throw RunError("cannot start the ranks: {}", systemError());
  if (child == 0) {
    // In a session of its own, it does not see the terminal's Ctrl-C.
    setsid();
    // Schedulers send SIGTERM to every process of a job, and mpirun would answer by killing the
    // ranks. It takes SIGHUP the same way, so that is what ends it with this process.
    holdBackTermination();
    std::signal(SIGHUP, SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGHUP);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output.writer.get(), STDOUT_FILENO);
    dup2(errors.writer.get(), STDERR_FILENO);
    if (getppid() == supervisor)
      replaceProcess(std::move(words));
    _exit(kNotFound);
  }
  output.writer = {};
  errors.writer = {};
  relay(output.reader, errors.reader, log);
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

std::string explainSignal(int rank, int signal) {
  return fmt::format("rank {} was ended by signal {} ({}){}", rank, signal, strsignal(signal),
                     signal == SIGKILL ? "; the system does this when memory runs out" : "");
}

std::string explainFailure(int ranks, int status, const std::string &log) {
  const std::string text = condense(log);
  if (ranks == 1)
    return WIFSIGNALED(status) ? explainSignal(0, WTERMSIG(status))
                               : fmt::format("rank 0 ended with status {} before the run did: {}",
                                             WEXITSTATUS(status), text);
  auto numberAfter = [&](std::string_view mark) {
    const size_t at = text.rfind(mark);
    int number = -1;
    if (at != std::string::npos)
      std::istringstream(text.substr(at + mark.size())) >> number;
    return number;
  };
  const int rank = numberAfter("process rank "), signal = numberAfter("exited on signal ");
  if (rank >= 0 && signal > 0)
    return explainSignal(rank, signal);
  if (WIFSIGNALED(status))
    return fmt::format("mpirun was ended by signal {} ({})", WTERMSIG(status),
                       strsignal(WTERMSIG(status)));
  if (WEXITSTATUS(status) == kNotFound && text.empty())
    return "a plan with several ranks needs Open MPI's mpirun, which is not in PATH (on Debian, "
           "install openmpi-bin)";
  return fmt::format("mpirun ended with status {} before the run did: {}", WEXITSTATUS(status),
                     text);
}

Outcome runRanksOnce(int ranks, const std::vector<std::string> &arguments, Mailbox &mailbox) {
  std::vector<std::string> words;
  if (ranks > 1)
    words = {"mpirun", "--oversubscribe", "--bind-to", "none", "-n", std::to_string(ranks)};
  words.push_back(executablePath());
  words.insert(words.end(), arguments.begin(), arguments.end());

  ErrorLog log;
  const int status = runChild(std::move(words), log);
  const std::optional<Outcome> outcome = mailbox.takeOutcome();
  if (!outcome)
    return {ExitStatus::Failed, explainFailure(ranks, status, log.heldBack())};
  if (outcome->error.empty())
    std::fputs(log.heldBack().c_str(), stderr);
  return *outcome;
}

} // namespace

void Mailbox::post(const Outcome &outcome) {
  if (claimed_.exchange(true))
    return;
  status_ = outcome.status;
  error_.at(outcome.error.copy(error_.data(), error_.size() - 1)) = '\0';
  posted_ = true;
}

std::optional<Outcome> Mailbox::takeOutcome() {
  claimed_ = false;
  if (!posted_.exchange(false))
    return std::nullopt;
  return Outcome{status_, error_.data()};
}

Outcome superviseRanks(int ranks, const std::vector<std::string> &arguments,
                       const Restarts &restarts, std::optional<int> terminalColumns) {
  const Descriptor shared = memoryFile("dtc-mailbox", sizeof(Mailbox));
  auto *mailbox = new (mapMailbox(shared)) Mailbox();
  mailbox->terminalColumns = terminalColumns;
  recordStopSignalsIn(mailbox->stopRequested);
  if (wasSignalled())
    mailbox->stopRequested = true;

  for (const auto &[name, value] : kMpiDefaults)
    setenv(name, value, /*replace=*/0);
  // mpirun passes no descriptors on, so the ranks open this one anew.
  setenv(kMailboxVariable, fmt::format("/proc/{}/fd/{}", getpid(), shared.get()).c_str(), 1);

  Outcome outcome = runRanksOnce(ranks, arguments, *mailbox);
  auto mayRestart = [&] {
    return outcome.status == ExitStatus::Failed && mailbox->hasBegun && !mailbox->failsForGood &&
           !wasSignalled();
  };
  for (int restart = 1; restart <= restarts.most && mayRestart(); ++restart) {
    const std::string notice = fmt::format("warning: {}. Restart {} of at most {}\n", outcome.error,
                                           restart, restarts.most);
    std::fputs(notice.c_str(), stderr);
    // When a rank dies, mpirun sends the others SIGTERM, which is nobody's wish to stop.
    mailbox->stopRequested = false;
    if (wasSignalled())
      mailbox->stopRequested = true;
    outcome = runRanksOnce(ranks, restarts.arguments, *mailbox);
  }
  return outcome;
}

Mailbox *attachToSupervisor() {
  const char *path = std::getenv(kMailboxVariable);
  if (!path)
    return nullptr;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  return static_cast<Mailbox *>(mapMailbox(Descriptor(open(path, O_RDWR | O_CLOEXEC))));
}

} // namespace dtc
