"""Turn journals into tidy frames, and frames into tables and estimates."""
