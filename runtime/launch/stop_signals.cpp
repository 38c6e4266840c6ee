#include "runtime/launch/stop_signals.h"

#include <array>
#include <csignal>

namespace dtc {
namespace {

/// Those of a terminal, of schedulers that warn of a time limit, and of a limit on processor time.
constexpr std::array kStopSignals = {SIGINT, SIGHUP, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};

std::atomic<std::atomic<bool> *> stopFlag;

void onStopSignal(int /*signal*/) { stopFlag.load()->store(true); }

void maskStopSignals(int how) {
  sigset_t signals;
  sigemptyset(&signals);
  for (int signal : kStopSignals)
    sigaddset(&signals, signal);
  pthread_sigmask(how, &signals, nullptr);
}

} // namespace

void recordStopSignalsIn(std::atomic<bool> &flag) {
  if (const std::atomic<bool> *earlier = stopFlag.exchange(&flag); earlier && *earlier)
    flag = true;
  for (int signal : kStopSignals) {
    struct sigaction action{};
    // Under nohup, a run outlives its terminal.
    if (signal == SIGHUP && sigaction(signal, nullptr, &action) == 0 &&
        action.sa_handler == SIG_IGN)
      continue;
    action.sa_handler = onStopSignal;
    action.sa_flags = SA_RESTART | (signal == SIGINT ? static_cast<int>(SA_RESETHAND) : 0);
    sigaction(signal, &action, nullptr);
  }
  maskStopSignals(SIG_UNBLOCK);
}

void holdBackStopSignals() { maskStopSignals(SIG_BLOCK); }

} // namespace dtc
