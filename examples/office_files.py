"""Ask about spreadsheets, documents, slides, PDFs and folders. Needs the extra `office`.

python office_files.py sales.xlsx report.docx contracts/
"""

import sys

from lingxi_sdk import Lingxi, read_attachments

# A longer table goes as its header and first rows, labelled as a sample.
attachments = read_attachments(sys.argv[1:], sample_rows=2000)
for label, text in attachments.texts:
    print(f"Sending {label}: {len(text):,} characters")
for note in attachments.notes:
    print(note)

with Lingxi() as lingxi:
    print(lingxi.ask("Summarise these, and say where they disagree.", attachments=attachments))
