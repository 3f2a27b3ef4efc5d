"""What a backtest writes: its scores, and one offline HTML file whose plots any page can use."""
