def csv_bytes(frame):
    return frame.write_csv().encode()
