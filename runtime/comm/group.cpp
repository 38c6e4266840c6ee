#include "runtime/comm/group.h"

#include <algorithm>
#include <cstring>

namespace dtc {

bool Group::any(bool flag) {
  outbox()[0] = static_cast<std::byte>(flag);
  return std::ranges::any_of(allGather(1),
                             [](const std::byte *part) { return *part != std::byte{0}; });
}

std::vector<std::string> Group::gather(std::string_view data) {
  const size_t ownBytes = data.size();
  std::memcpy(outbox().data(), &ownBytes, sizeof ownBytes);
  std::vector<std::string> all;
  size_t longest = 0;
  for (const std::byte *part : allGather(sizeof ownBytes)) {
    size_t bytes = 0;
    std::memcpy(&bytes, part, sizeof bytes);
    all.emplace_back(bytes, '\0');
    longest = std::max(longest, bytes);
  }

  const size_t share = outbox().size() / size();
  for (size_t done = 0; done < longest; done += share) {
    if (done < ownBytes)
      std::memcpy(outbox().data(), data.data() + done, std::min(share, ownBytes - done));
    const Parts parts = allGather(static_cast<int64_t>(std::min(share, longest - done)));
    for (size_t i = 0; i < all.size(); ++i)
      if (done < all[i].size())
        std::memcpy(&all[i][done], parts[i], std::min(share, all[i].size() - done));
  }
  return all;
}

} // namespace dtc
