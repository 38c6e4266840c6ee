#include "runtime/data/formats/pairs.h"
#include "runtime/data/io/bytes.h"
#include "runtime/data/io/text_reader.h"
#include "runtime/data/parsers/csv.h"

#include <filesystem>
#include <fmt/format.h>
#include <strings.h>

namespace dtc::data {
namespace {

using Words = std::vector<std::string>;

/// The rows of one file, of which only a window is in memory.
class RowReader {
public:
  explicit RowReader(const std::string &path) : path_(path), reader_(path) { refill(); }

  bool atEnd() const { return at_ == text_.size(); }
  /// Where the next row starts.
  std::string place() const { return fmt::format("{}:{}", path_, line_); }

  CsvRow peek(char delimiter) const {
    CsvRow row = parseCsvRow(std::string_view(text_).substr(at_, kMaxRowBytes), delimiter);
    if (row.bytes == kMaxRowBytes)
      throw InputError("{}: the row is longer than {} bytes", place(), kMaxRowBytes);
    return row;
  }

  /// The lines that the next row takes, each read as a row of its own.
  std::vector<CsvRow> linesOf(const CsvRow &row, char delimiter) const {
    std::vector<CsvRow> lines;
    for (std::string_view rest = std::string_view(text_).substr(at_, row.bytes); !rest.empty();
         rest.remove_prefix(lines.back().bytes))
      lines.push_back(
          parseCsvRow(rest.substr(0, std::min(rest.find('\n'), rest.size()) + 1), delimiter));
    return lines;
  }

  void skip(const CsvRow &row) {
    line_ += std::ranges::count(std::string_view(text_).substr(at_, row.bytes), '\n');
    at_ += row.bytes;
    refill();
  }

private:
  static constexpr size_t kMaxRowBytes = 1 << 18;

  void refill() {
    if (!hasMore_ || text_.size() - at_ >= kMaxRowBytes)
      return;
    text_.erase(0, std::exchange(at_, 0));
    while (hasMore_ && text_.size() < 2 * kMaxRowBytes)
      hasMore_ = reader_.readInto(text_);
  }

  std::string path_;
  TextReader reader_;
  bool hasMore_ = true;
  std::string text_;
  size_t at_ = 0;
  int64_t line_ = 1;
};

/// What is kept of each row. The first three are columns.
enum Part : uint8_t { kPath, kCaption, kLabel, kPlace, kParts };

struct Header {
  char delimiter = ',';
  Words cells;
  std::array<std::optional<size_t>, kPlace> columns;
};

/// In a file written without quoting, a caption that starts with a quote seems to run on to a later
/// one that ends with a quote. The lines between give themselves away, as each names an image.
CsvRow nextRow(const RowReader &reader, const Header &header, const std::filesystem::path &folder) {
  CsvRow row = reader.peek(header.delimiter);
  if (std::ranges::none_of(
          row.cells, [](const std::string &cell) { return cell.find('\n') != std::string::npos; }))
    return row;
  const std::vector<CsvRow> lines = reader.linesOf(row, header.delimiter);
  auto namesImage = [&](const CsvRow &line) {
    if (line.cells.size() != header.cells.size())
      return false;
    std::string path = line.cells[*header.columns[kPath]];
    std::ranges::replace(path, '\\', '/');
    std::error_code ignored;
    return std::filesystem::is_regular_file(folder / path, ignored);
  };
  return std::ranges::count_if(lines, namesImage) >= 2 ? lines.front() : row;
}

class PairTables final : public Pairs {
public:
  PairTables(const std::vector<std::string> &paths, const Source &source)
      : source_(source), rows_(source.path) {
    for (const std::string &path : paths)
      addRows(path);
  }

  int64_t size() const override { return rows_.size() / kParts; }

  std::string placeOf(int64_t row) const override {
    return fmt::format("{}: {}", rows_[row * kParts + kPlace], rows_[row * kParts + kPath]);
  }

  Picture image(int64_t row, int channels) const override {
    return readPicture(rows_[row * kParts + kPath], channels);
  }

  std::string text(int64_t row, const std::string &role) const override {
    return rows_[row * kParts + (role == field::kLabel ? kLabel : kCaption)];
  }

private:
  /// The names that a column may have, the likeliest first. None if the column is not needed.
  Words namesOf(Part column) const {
    static const std::array<std::pair<std::string, Words>, kPlace> kUsual = {
        {{"image", {"filepath", "file_name", "filename", "image_path", "path", "image", "file"}},
         {"caption", {"caption", "text", "title"}},
         {"label", {}}}};
    const auto &[role, usual] = kUsual[column];
    const auto stated = source_.options.fields.find(role);
    return stated == source_.options.fields.end() ? usual : Words{stated->second};
  }

  Header asHeader(const RowReader &reader, char delimiter) const {
    Header header{delimiter, reader.peek(delimiter).cells};
    for (const Part column : {kPath, kCaption, kLabel})
      for (const std::string &name : namesOf(column))
        for (size_t i = 0; i < header.cells.size() && !header.columns[column]; ++i)
          if (strcasecmp(header.cells[i].c_str(), name.c_str()) == 0)
            header.columns[column] = i;
    return header;
  }

  /// The header is the first row that names the columns, and so it shows the delimiter. Titles and
  /// comments may stand above it.
  Header readHeader(RowReader &reader) const {
    constexpr int kMaxRowsAbove = 50;
    // Captions may be left out only where the recipe has labels and no use for them.
    const DataOptions &options = source_.options;
    const bool hasLabels = !namesOf(kLabel).empty();
    const bool needsCaptions =
        !hasLabels || options.sequenceLength || !options.captionTokens.empty();
    const std::string start = reader.place();
    for (int row = 0; row <= kMaxRowsAbove && !reader.atEnd(); ++row) {
      for (const char delimiter : {'\t', ';', ',', '|'}) {
        Header header = asHeader(reader, delimiter);
        if (header.columns[kPath] && (header.columns[kCaption] || !needsCaptions) &&
            (header.columns[kLabel] || !hasLabels)) {
          reader.skip(reader.peek(delimiter));
          return header;
        }
      }
      reader.skip(reader.peek(','));
    }
    throw InputError(
        "{}: no header names a column of images ({}){}{}; add one, or name the "
        "columns in data.fields",
        start, fmt::join(namesOf(kPath), ", "),
        needsCaptions ? fmt::format(" and one of captions ({})", fmt::join(namesOf(kCaption), ", "))
                      : "",
        hasLabels ? fmt::format(" and one of labels ({})", namesOf(kLabel)[0]) : "");
  }

  void addRows(const std::string &path) {
    RowReader reader(path);
    const Header header = readHeader(reader);
    const std::filesystem::path folder = std::filesystem::path(path).parent_path();
    while (!reader.atEnd()) {
      const std::string place = reader.place();
      const CsvRow row = nextRow(reader, header, folder);
      reader.skip(row);
      size_t filled = row.cells.size();
      while (filled > 0 &&
             row.cells[filled - 1].find_first_not_of(kWhiteSpace) == std::string::npos)
        --filled;
      // Files that were joined repeat their header.
      if (filled == 0 || row.cells == header.cells)
        continue;
      if (filled > header.cells.size() || row.cells.size() <= std::ranges::max(header.columns))
        source_.meet(Damage("{}: the row has {} cells, but the header has {}", place,
                            row.cells.size(), header.cells.size()),
                     "the row");
      else if (row.cells[*header.columns[kPath]].empty())
        source_.meet(Damage("{}: the row names no image", place), "the row");
      else
        addRow(header, row.cells, folder, place);
    }
  }

  void addRow(const Header &header, const Words &cells, const std::filesystem::path &folder,
              const std::string &place) {
    std::string path = cells[*header.columns[kPath]];
    std::ranges::replace(path, '\\', '/');
    rows_.append((folder / path).native());
    for (const Part column : {kCaption, kLabel})
      rows_.append(header.columns[column] ? cells[*header.columns[column]] : "");
    rows_.append(place);
  }

  const Source &source_;
  StringTable rows_;
};

} // namespace

std::unique_ptr<Pairs> openPairTables(const std::vector<std::string> &paths, const Source &source) {
  return std::make_unique<PairTables>(paths, source);
}

} // namespace dtc::data
